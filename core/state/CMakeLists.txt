target_sources(millrace_host PRIVATE detail/part.cpp state.cpp)
