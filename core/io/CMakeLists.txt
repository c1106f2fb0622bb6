target_sources(millrace_host PRIVATE
  detail/array_shape.cpp
  detail/background_writer.cpp
  detail/checkpoint_reader.cpp
  detail/checkpoint_writer.cpp
  detail/hdf5_attributes.cpp
  detail/hdf5_dataset.cpp
  detail/hdf5_driver.cpp
  detail/hdf5_file.cpp
  detail/hdf5_handle.cpp
  detail/journal.cpp
  detail/netcdf_layout.cpp
  detail/posix_file.cpp
  detail/record_file.cpp
  detail/transactional_file.cpp)
target_sources(millrace_host PRIVATE netcdf_reader.cpp detail/crash_guard.cpp detail/netcdf_check.cpp)
target_sources(millrace_host PRIVATE detail/byte_source.cpp detail/cells.cpp detail/csv_text.cpp detail/line_reader.cpp
  detail/text_decoder.cpp detail/text_output.cpp)
