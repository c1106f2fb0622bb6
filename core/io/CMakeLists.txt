target_sources(millrace_host PRIVATE detail/background_writer.cpp)
target_sources(millrace_host PRIVATE netcdf_reader.cpp detail/netcdf_check.cpp)
