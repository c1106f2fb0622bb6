target_sources(millrace_host PRIVATE gaussian_grid.cpp)
target_sources(millrace_core PRIVATE fourier_in_place.cpp fourier_messages.cpp legendre.cpp pseudo_spectral.cpp sphere.cpp
                                     staged_engine.cpp tiled_engine.cpp transform.cpp)
if(MILLRACE_BACKEND_CUDA)
  target_sources(millrace_core PRIVATE cuda/tensor_legendre.cpp)
else()
  target_sources(millrace_core PRIVATE host/packed_engine.cpp host/packed_fft.cpp)
endif()
