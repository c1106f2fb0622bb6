millrace_add_test(NAME linalg_test SOURCES linalg_test.cpp LIBRARIES millrace::core KOKKOS)
