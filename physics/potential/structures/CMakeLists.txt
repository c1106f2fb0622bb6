target_sources(millrace_potential_host PRIVATE
  elements.cpp fields.cpp frame.cpp motion.cpp xyz_comment.cpp xyz_frame.cpp xyz_reader.cpp xyz_writer.cpp)
