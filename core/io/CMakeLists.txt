target_sources(millrace_host PRIVATE detail/background_writer.cpp)
