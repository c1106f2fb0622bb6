# Finds Kokkos and Kokkos Kernels, and checks that they suit MILLRACE_BACKEND and MILLRACE_GPU_ARCH.

# MillraceCompiler.cmake routes files to nvcc instead.
set(Kokkos_LAUNCH_COMPILER OFF)
find_package(Kokkos REQUIRED)
set(advice "Point Kokkos_ROOT at another one, or let ./bootstrap build it.")
if(Kokkos_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "The Kokkos in ${Kokkos_DIR} is version ${Kokkos_VERSION}; 3.4 or later is needed. ${advice}")
endif()

string(TOUPPER "${MILLRACE_BACKEND}" device)
if(NOT device IN_LIST Kokkos_DEVICES OR ("CUDA" IN_LIST Kokkos_DEVICES AND NOT device STREQUAL "CUDA"))
  message(FATAL_ERROR
    "The Kokkos in ${Kokkos_DIR} is built for ${Kokkos_DEVICES}, but MILLRACE_BACKEND is ${MILLRACE_BACKEND}. ${advice}")
endif()
if(device STREQUAL "CUDA" AND MILLRACE_GPU_ARCH AND NOT MILLRACE_GPU_ARCH IN_LIST Kokkos_ARCH)
  message(FATAL_ERROR
    "The Kokkos in ${Kokkos_DIR} is built for ${Kokkos_ARCH}, but MILLRACE_GPU_ARCH is ${MILLRACE_GPU_ARCH}. ${advice}")
endif()

find_package(KokkosKernels REQUIRED HINTS "${Kokkos_DIR}/../KokkosKernels")
