millrace_add_app(millrace-bench SOURCES allreduce.cpp main.cpp pipeline.cpp LIBRARIES millrace::core)
