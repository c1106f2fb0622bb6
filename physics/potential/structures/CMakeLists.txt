target_sources(millrace_potential_host PRIVATE
  contacts.cpp elements.cpp fields.cpp frame.cpp motion.cpp unit_survey.cpp xyz_atoms.cpp xyz_comment.cpp xyz_frame.cpp
  xyz_properties.cpp xyz_reader.cpp xyz_writer.cpp)
