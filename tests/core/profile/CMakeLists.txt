millrace_add_test(NAME profile_test SOURCES profiler_test.cpp report_test.cpp LIBRARIES millrace::core KOKKOS)
target_compile_definitions(profile_test PRIVATE SAMPLE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
