millrace_add_test(NAME comm_planning_test SOURCES partition_test.cpp placement_test.cpp LIBRARIES millrace::host)
millrace_add_test(NAME comm_host_test
  SOURCES collectives_contract_test.cpp collectives_results_test.cpp communicator_test.cpp
  LIBRARIES millrace::host RANKS 1 2 3 4)
millrace_add_test(NAME comm_device_test
  SOURCES device_collectives_test.cpp device_hierarchy_test.cpp exchange_test.cpp views_test.cpp
  LIBRARIES millrace::core KOKKOS RANKS 1 2 3 4 CUDA_RANKS 1 2 3 4)

add_executable(failing_job failing_job.cpp)
target_link_libraries(failing_job PRIVATE millrace::host)
millrace_set_options(failing_job OPTIMIZE 1)
set_target_properties(failing_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
add_dependencies(unit_tests failing_job)
