millrace_add_test(NAME neighbor_search_test SOURCES neighbor_search_test.cpp LIBRARIES millrace::host)
