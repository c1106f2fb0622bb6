millrace_add_test(NAME force_field_test SOURCES force_field_test.cpp LIBRARIES millrace::potential KOKKOS RANKS 1 2 3 4)
