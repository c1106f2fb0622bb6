millrace_add_test(NAME neighbor_search_test SOURCES neighbor_search_test.cpp LIBRARIES millrace::host)
millrace_add_test(NAME domain_test SOURCES domain_test.cpp LIBRARIES millrace::core KOKKOS RANKS 1 2 3 4)
