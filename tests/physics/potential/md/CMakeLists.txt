millrace_add_test(NAME md_test SOURCES control_test.cpp integrator_test.cpp LIBRARIES millrace::potential KOKKOS)
target_compile_definitions(md_test PRIVATE
  "MILLRACE_SAMPLE_MODEL=\"${PROJECT_SOURCE_DIR}/tests/end_to_end/format_1/md/nep.txt\"")
