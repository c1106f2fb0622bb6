# Free of Kokkos, like millrace_host.
add_library(millrace_atmosphere_input STATIC
  calendar.cpp
  checkpoint_start.cpp
  columns.cpp
  coordinates.cpp
  file_origin.cpp
  gridded_file.cpp
  ground.cpp
  initial_file.cpp
  orography_file.cpp
  named_field.cpp
  quantities.cpp
  regrid.cpp
  source.cpp)
millrace_set_options(millrace_atmosphere_input OPTIMIZE 2)
target_link_libraries(millrace_atmosphere_input PUBLIC millrace::host PRIVATE fmt::fmt)
