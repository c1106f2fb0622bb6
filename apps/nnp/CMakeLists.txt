millrace_add_app(millrace-nnp SOURCES main.cpp LIBRARIES millrace::potential)
