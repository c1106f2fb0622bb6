millrace_add_app(millrace-bnn SOURCES main.cpp LIBRARIES millrace::bnn)
