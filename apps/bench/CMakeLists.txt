millrace_add_app(millrace-bench SOURCES allreduce.cpp main.cpp pipeline.cpp roofline.cpp LIBRARIES millrace::core)
