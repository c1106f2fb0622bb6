millrace_add_test(NAME exec_test SOURCES stream_test.cpp LIBRARIES millrace::core KOKKOS)
