millrace_add_test(NAME sphere_test SOURCES grid_test.cpp transform_test.cpp LIBRARIES millrace::core KOKKOS RANKS 1 2 3 4)
