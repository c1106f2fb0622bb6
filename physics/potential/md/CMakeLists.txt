target_sources(millrace_potential_host PRIVATE
  analysis.cpp files.cpp h5md_file.cpp idle_keys.cpp keys.cpp memory_need.cpp numeric_columns.cpp sample.cpp stage.cpp
  structure_file.cpp system.cpp text_file.cpp velocities.cpp)
target_link_libraries(millrace_potential_host PRIVATE hdf5::hdf5)
target_sources(millrace_potential PRIVATE dynamics.cpp integrator.cpp md_verb.cpp observer.cpp saved_state.cpp)
