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
target_compile_definitions(millrace_core PUBLIC $<BUILD_INTERFACE:${MILLRACE_TARGET_ID}>)
target_link_libraries(millrace_host PRIVATE LAPACK::LAPACK)
target_link_libraries(millrace_core PRIVATE LAPACK::LAPACK fmt::fmt)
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

millrace_add_sources(millrace_host base calendar clock host messages text_decoder words)
millrace_add_sources(millrace_host comm collectives communicator halo_exchange mpi_session partition placement
  process_mesh settings shared_window transpose waiting detail/agreement detail/hierarchy
  detail/monitor detail/numbers detail/ring detail/window_group)
millrace_add_sources(millrace_host config command_line config schema toml values)
millrace_add_sources(millrace_host driver keys detail/lineage detail/progress detail/resumption detail/run_files
  stopping)
millrace_add_sources(millrace_host exec recorder strided_array)
millrace_add_sources(millrace_host grid grid_layout detail/field_file)
millrace_add_sources(millrace_host io array_file background_writer cells checkpoint_file hdf5 hdf5_file line_reader netcdf_reader
  posix_file record_file transactional_file netcdf_check detail/conventions detail/h5md_convention
  detail/netcdf_convention)
millrace_add_sources(millrace_host io/table cell_values header records table)
millrace_add_sources(millrace_host linalg eigenvalues)
millrace_add_sources(millrace_host particles cell host_particles neighbor_search particle_fields id_order)
millrace_add_sources(millrace_host profile report roofs)
millrace_add_sources(millrace_host results checkpoint_readers funnel named_files output_file result_file schedule
  summary writers detail/claims detail/pieces)
millrace_add_sources(millrace_host sphere gaussian_grid)
millrace_add_sources(millrace_host state part spread_array state)
set_source_files_properties(comm/detail/numbers.cpp io/array_file.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;${MILLRACE_CPU_FLAGS}" COMPILE_DEFINITIONS ${MILLRACE_TARGET_ID})

millrace_add_sources(millrace_core comm device_collectives exchange reduction transport
  detail/combine_numbers detail/device_hierarchy)
millrace_add_sources(millrace_core driver program job detail/simulation detail/step_loop)
millrace_add_sources(millrace_core exec copy_strided core_sharing pipeline region runtime threads)
millrace_add_sources(millrace_core grid read_field)
millrace_add_sources(millrace_core linalg conjugate_gradient gemm solvers sparse_matrix)
millrace_add_sources(millrace_core particles domain neighbor_list particles detail/bins detail/decomposition detail/capacity
  detail/particle_store)
millrace_add_sources(millrace_core profile measure_roofs)
millrace_add_sources(millrace_core results archive detail/snapshot)
millrace_add_sources(millrace_core sphere legendre pseudo_spectral sphere transform detail/fourier detail/staged_engine
  detail/tiled_engine)
millrace_add_sources(millrace_core state field_copy)
if(MILLRACE_BACKEND_CUDA)
  millrace_add_sources(millrace_core . exec/cuda/device exec/cuda/stream linalg/cuda/fft linalg/cuda/solvers
    linalg/cuda/vendor_gemm profile/cuda/roof_probes sphere/cuda/tensor_legendre)
else()
  millrace_add_sources(millrace_core . exec/host/device exec/host/stream linalg/host/fft linalg/host/solvers
    linalg/host/vendor_gemm profile/host/roof_probes sphere/host/packed_engine sphere/host/packed_fft)
endif()
target_sources(millrace_core PRIVATE comm/$<IF:$<BOOL:${MILLRACE_HAVE_NCCL}>,cuda,host>/nccl.cpp)
