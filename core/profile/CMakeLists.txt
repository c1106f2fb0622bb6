target_sources(millrace_core PRIVATE profile.cpp)
