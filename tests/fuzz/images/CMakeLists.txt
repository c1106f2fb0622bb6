# A project of its own, since it needs Clang and sanitizers but neither Kokkos nor MPI. See docs/bnn.md.
cmake_minimum_required(VERSION 3.22)
project(MillraceFuzzImages LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(source "${PROJECT_SOURCE_DIR}/../../..")
foreach(package IN ITEMS fmt JPEG LibLZMA PNG ZLIB)
  find_package(${package} REQUIRED)
endforeach()

set(images array_file array_header array_images decode jpeg labels list_catalog png prepare resize)
set(core config/detail/toml_text config/detail/words io/detail/byte_source io/detail/line_reader io/detail/posix_file)
list(TRANSFORM images REPLACE ".+" "${source}/physics/bnn/images/\\0.cpp")
list(TRANSFORM core REPLACE ".+" "${source}/core/\\0.cpp")

add_executable(fuzz_images fuzz_images.cpp ${images} ${core})
target_include_directories(fuzz_images PRIVATE "${source}")
target_compile_definitions(fuzz_images PRIVATE _GLIBCXX_ASSERTIONS MILLRACE_HAVE_JPEG MILLRACE_HAVE_PNG)
target_compile_options(fuzz_images PRIVATE
  -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_link_options(fuzz_images PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzz_images PRIVATE fmt::fmt JPEG::JPEG LibLZMA::LibLZMA PNG::PNG ZLIB::ZLIB)
