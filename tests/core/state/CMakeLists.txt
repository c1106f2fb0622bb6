millrace_add_test(NAME state_test SOURCES state_test.cpp LIBRARIES millrace::host)
