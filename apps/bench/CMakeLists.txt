millrace_add_app(millrace-bench SOURCES allreduce.cpp main.cpp LIBRARIES millrace::core)
