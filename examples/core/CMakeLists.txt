if(NOT TARGET millrace::core)
  cmake_minimum_required(VERSION 3.22)
  project(CoreExamples LANGUAGES CXX)
  find_package(Millrace 0.1 REQUIRED COMPONENTS core)
endif()

# Each checks its own result, and exits with 1 if that is wrong.
foreach(example all_reduce openmp_streams pipeline streams transform)
  add_executable(example_${example} ${example}.cpp)
  target_link_libraries(example_${example} PRIVATE millrace::core)
  millrace_set_options(example_${example} OPTIMIZE 1)
endforeach()
