millrace_add_app(millrace-atmos SOURCES main.cpp LIBRARIES millrace::atmosphere)
