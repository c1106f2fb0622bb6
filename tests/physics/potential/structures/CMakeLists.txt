millrace_add_test(NAME xyz_test SOURCES xyz_test.cpp LIBRARIES millrace_potential_host)
