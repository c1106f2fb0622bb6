# Configures only if the machine has a Kokkos that Millrace can use.
cmake_minimum_required(VERSION 3.22)
project(KokkosProbe LANGUAGES CXX)

include(../../MillraceKokkos.cmake)

# Broken imported targets show only when something links them.
file(WRITE "${PROJECT_BINARY_DIR}/empty.cpp" "")
add_library(probe STATIC "${PROJECT_BINARY_DIR}/empty.cpp")
target_link_libraries(probe PRIVATE Kokkos::kokkos Kokkos::kokkoskernels)
