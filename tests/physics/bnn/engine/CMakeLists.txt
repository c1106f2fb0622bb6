millrace_add_test(NAME bnn_engine_test KOKKOS LIBRARIES millrace::bnn
  SOURCES executor_test.cpp kernels_test.cpp paths.cpp planner_test.cpp reference.cpp ../../../support/heap_count.cpp)
if(TARGET millrace_bnn_x86)
  target_sources(bnn_engine_test PRIVATE emulated_avx512.cpp)
  # Its 64-byte vectors never cross into another file, so their calling convention does not matter.
  set_source_files_properties(emulated_avx512.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
endif()
