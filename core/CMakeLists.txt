# The core is two libraries, and each folder adds its files to one or both of them.

configure_file(build_config.hpp.in "${PROJECT_BINARY_DIR}/generated/core/build_config.hpp")

# Free of Kokkos, so it compiles quickly and can use libraries that nvcc rejects.
add_library(millrace_host STATIC)
add_library(millrace::host ALIAS millrace_host)
millrace_set_options(millrace_host OPTIMIZE 2)
target_include_directories(millrace_host PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR};${PROJECT_BINARY_DIR}/generated>"
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/millrace>)
target_compile_features(millrace_host PUBLIC cxx_std_20)
target_compile_definitions(millrace_host PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(millrace_host
  PUBLIC MPI::MPI_C Threads::Threads
  PRIVATE CLI11::CLI11 fmt::fmt hdf5::hdf5_hl hdf5::hdf5 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
    ICU::uc ICU::data ${CMAKE_DL_LIBS} LibLZMA::LibLZMA ZLIB::ZLIB)
if(MILLRACE_HAVE_NETCDF)
  target_link_libraries(millrace_host PRIVATE NetCDF::NetCDF)
endif()

# Compiled by nvcc in the CUDA build, as is everything that links it.
add_library(millrace_core STATIC)
add_library(millrace::core ALIAS millrace_core)
millrace_set_options(millrace_core)
target_link_libraries(millrace_core PUBLIC millrace::host Kokkos::kokkos Kokkos::kokkoskernels OpenMP::OpenMP_CXX)
# Public, because the width of a SIMD pack follows from the processor and must be the same in every file.
target_compile_options(millrace_core PUBLIC ${MILLRACE_CPU_FLAGS} -ffp-contract=fast)
target_link_libraries(millrace_core PRIVATE LAPACK::LAPACK)
if(MILLRACE_BACKEND_CUDA)
  target_link_libraries(millrace_core PUBLIC CUDA::cudart CUDA::cublas CUDA::cufft CUDA::cusolver)
  # Before 4.1 this is an option of Kokkos, which only its headers read.
  if(Kokkos_VERSION VERSION_LESS 4.1)
    target_compile_definitions(millrace_core PUBLIC KOKKOS_ENABLE_CUDA_LAMBDA=)
  endif()
else()
  target_link_libraries(millrace_core PRIVATE FFTW::double FFTW::float)
endif()
if(MILLRACE_HAVE_NCCL)
  target_link_libraries(millrace_core PRIVATE NCCL::NCCL)
endif()

add_subdirectory(comm)
add_subdirectory(config)
add_subdirectory(driver)
add_subdirectory(exec)
add_subdirectory(io)
add_subdirectory(linalg)
add_subdirectory(particles)
add_subdirectory(profile)
add_subdirectory(sphere)
add_subdirectory(state)
