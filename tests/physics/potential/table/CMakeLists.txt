millrace_add_test(NAME csv_test SOURCES csv_test.cpp LIBRARIES millrace_potential_host)
