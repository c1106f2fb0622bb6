millrace_add_test(NAME atmosphere_test SOURCES defaults_test.cpp forcing_test.cpp ../../support/heap_count.cpp step_test.cpp
  LIBRARIES millrace::atmosphere KOKKOS RANKS 1 2)
