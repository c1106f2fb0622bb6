target_sources(millrace_host PRIVATE
  collectives.cpp communicator.cpp halo_exchange.cpp partition.cpp process_mesh.cpp requests.cpp transpose.cpp
  detail/agreement.cpp detail/failure.cpp detail/hierarchy.cpp detail/host.cpp detail/host_medium.cpp detail/matching.cpp
  detail/message_group.cpp detail/monitor.cpp detail/mpi_collective.cpp detail/mpi_session.cpp detail/numbers.cpp
  detail/placement.cpp detail/ring.cpp detail/settings.cpp detail/shared_window.cpp
  detail/waiting.cpp detail/window_group.cpp)
target_link_libraries(millrace_host PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(detail/numbers.cpp TARGET_DIRECTORY millrace_host PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;${MILLRACE_CPU_FLAGS}")

target_sources(millrace_core PRIVATE
  device_collectives.cpp exchange.cpp
  detail/block_exchange.cpp detail/combine_numbers.cpp detail/device_hierarchy.cpp detail/peer_group.cpp
  detail/route.cpp detail/staged_transport.cpp detail/transport.cpp)
if(MILLRACE_HAVE_NCCL)
  target_sources(millrace_core PRIVATE cuda/nccl.cpp)
else()
  target_sources(millrace_core PRIVATE detail/nccl_absent.cpp)
endif()
