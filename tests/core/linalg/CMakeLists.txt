millrace_add_test(NAME linalg_test SOURCES least_squares_test.cpp linalg_test.cpp LIBRARIES millrace::core KOKKOS)
