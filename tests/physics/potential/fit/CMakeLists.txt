millrace_add_test(NAME fit_test SOURCES batches_test.cpp optimizers_test.cpp passes_test.cpp
  LIBRARIES millrace::potential KOKKOS)
