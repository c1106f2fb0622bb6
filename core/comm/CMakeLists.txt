target_sources(
  millrace_host
  PRIVATE communicator.cpp
          partition.cpp
          process_mesh.cpp
          requests.cpp
          detail/failure.cpp
          detail/host.cpp
          detail/monitor.cpp
          detail/mpi_session.cpp
          detail/numbers.cpp
          detail/placement.cpp
          detail/settings.cpp
          detail/waiting.cpp)
target_link_libraries(millrace_host PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(detail/numbers.cpp TARGET_DIRECTORY millrace_host PROPERTIES COMPILE_OPTIONS -fopenmp-simd)
