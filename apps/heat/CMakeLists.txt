millrace_add_app(millrace-heat SOURCES main.cpp LIBRARIES millrace::core)
