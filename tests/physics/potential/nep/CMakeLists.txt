millrace_add_test(NAME nep_test SOURCES evaluator_test.cpp model_file_test.cpp LIBRARIES millrace::potential KOKKOS)
