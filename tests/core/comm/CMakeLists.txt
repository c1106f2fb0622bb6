millrace_add_test(NAME comm_device_test SOURCES exchange_test.cpp views_test.cpp
  LIBRARIES millrace::core KOKKOS RANKS 1 2 3 4)
