target_sources(millrace_bnn_host PRIVATE
  plan/packing.cpp plan/planner.cpp plan/steps.cpp plan/uses.cpp plan/workspace.cpp tensor_cores/fragments.cpp)
target_sources(millrace_bnn PRIVATE
  executor.cpp kernel_path.cpp detail/program.cpp portable/convolutions.cpp portable/light_stages.cpp)

if(MILLRACE_BACKEND_CUDA)
  target_sources(millrace_bnn PRIVATE tensor_cores/cuda_kernels.cpp)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Compiled for their instructions whatever MILLRACE_CPU_ARCH is, and chosen when the program runs.
  add_library(millrace_bnn_x86 STATIC x86/avx2.cpp x86/avx2_byte_words.cpp x86/avx512.cpp)
  millrace_set_options(millrace_bnn_x86)
  target_include_directories(millrace_bnn_x86 PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(millrace_bnn_x86 PRIVATE -mavx2 -mfma -mtune=znver2)
  set_source_files_properties(x86/avx512.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx512bw;-mavx512vpopcntdq;-mtune=icelake-server")
  target_sources(millrace_bnn PRIVATE x86/launch.cpp)
  target_link_libraries(millrace_bnn PRIVATE millrace_bnn_x86)
  target_compile_definitions(millrace_bnn PUBLIC MILLRACE_BNN_X86=1)
endif()
