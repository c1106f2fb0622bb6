find_package(GTest REQUIRED)

set(MILLRACE_TEST_LAUNCHER "${MPIEXEC_EXECUTABLE};${MPIEXEC_NUMPROC_FLAG}" CACHE STRING
  "Command that starts a test on several ranks, as a list; the rank count is appended")

# Lets Open MPI 4 and 5 run as root, and more ranks than cores without spinning. Other MPIs ignore these.
set(MILLRACE_MPI_TEST_ENVIRONMENT
  OMP_NUM_THREADS=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
  PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none)

set(MILLRACE_TEST_SECONDS 300)
if(MILLRACE_BACKEND_CUDA)
  set(MILLRACE_TEST_SECONDS 1200) # for the simulator
endif()

# Builds the test executables and nothing else.
add_custom_target(unit_tests)

# millrace_add_test(NAME name SOURCES file... [LIBRARIES target...] [KOKKOS] [RANKS count...] [CUDA_RANKS count...])
# Builds the GoogleTest executable tests/bin/<name>. With KOKKOS its main starts the runtime. With RANKS it starts MPI,
# and the test is registered once for each count, as <name>.np<count>. In the CUDA build a test with KOKKOS has the label
# cuda, at those of its counts that CUDA_RANKS lists (1 2).
function(millrace_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg KOKKOS NAME "SOURCES;LIBRARIES;RANKS;CUDA_RANKS")
  set(main GTest::gtest_main)
  if(arg_RANKS AND arg_KOKKOS)
    set(main millrace_test_main_ranks_kokkos)
  elseif(arg_RANKS)
    set(main millrace_test_main_ranks)
  elseif(arg_KOKKOS)
    set(main millrace_test_main_kokkos)
  endif()
  add_executable(${arg_NAME} ${arg_SOURCES})
  target_link_libraries(${arg_NAME} PRIVATE ${main} ${arg_LIBRARIES} millrace_test_support)
  millrace_set_options(${arg_NAME} OPTIMIZE 1)
  set_target_properties(${arg_NAME} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/bin")
  add_dependencies(unit_tests ${arg_NAME})

  set(labels unit)
  if(arg_KOKKOS)
    list(APPEND labels kokkos)
  endif()
  if(NOT arg_RANKS)
    add_test(NAME ${arg_NAME} COMMAND ${arg_NAME})
    set_tests_properties(${arg_NAME} PROPERTIES TIMEOUT ${MILLRACE_TEST_SECONDS} LABELS "${labels}")
    set(on_cuda ${arg_NAME})
  elseif(NOT arg_CUDA_RANKS)
    set(arg_CUDA_RANKS 1 2)
  endif()
  foreach(count IN LISTS arg_RANKS)
    add_test(NAME ${arg_NAME}.np${count} COMMAND ${MILLRACE_TEST_LAUNCHER} ${count} $<TARGET_FILE:${arg_NAME}>)
    set_tests_properties(${arg_NAME}.np${count} PROPERTIES TIMEOUT ${MILLRACE_TEST_SECONDS}
      LABELS "${labels};ranks" PROCESSORS ${count} ENVIRONMENT "${MILLRACE_MPI_TEST_ENVIRONMENT}")
    if(count IN_LIST arg_CUDA_RANKS)
      list(APPEND on_cuda ${arg_NAME}.np${count})
    endif()
  endforeach()
  if(MILLRACE_BACKEND_CUDA AND arg_KOKKOS)
    set_property(TEST ${on_cuda} APPEND PROPERTY LABELS cuda)
  endif()
endfunction()
