target_sources(millrace_bnn PRIVATE kernel_path.cpp)
