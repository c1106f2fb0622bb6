add_test(NAME cudasim.selftest COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/selftest/run")
set_tests_properties(cudasim.selftest PROPERTIES LABELS simulator)

# The launcher builds the library itself. This target only tells clang-tidy how the sources are compiled.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(cudasim_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(cudasim_sources SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
