# A project of its own, since it needs Clang and sanitizers but neither Kokkos nor MPI. See docs/bnn-models.md.
cmake_minimum_required(VERSION 3.22)
project(MillraceFuzzModels LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(source "${PROJECT_SOURCE_DIR}/../../..")
find_package(fmt REQUIRED)

add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
include_directories("${source}")

add_library(millrace_bnn_host STATIC
  "${source}/physics/bnn/network/network.cpp" "${source}/physics/bnn/network/tcbnn_resnet18.cpp"
  "${source}/core/config/detail/toml_text.cpp" "${source}/core/config/detail/words.cpp")
target_link_libraries(millrace_bnn_host PRIVATE fmt::fmt)
add_subdirectory("${source}/physics/bnn/import" import)

add_executable(fuzz_models fuzz_models.cpp)
target_link_libraries(fuzz_models PRIVATE millrace_bnn_host)
target_link_options(fuzz_models PRIVATE -fsanitize=fuzzer,address,undefined)
