# Like the core, two libraries, the first of them free of Kokkos.

add_library(millrace_bnn_host STATIC)
millrace_set_options(millrace_bnn_host OPTIMIZE 2)
target_link_libraries(millrace_bnn_host PUBLIC millrace::host PRIVATE fmt::fmt)

add_library(millrace_bnn STATIC)
add_library(millrace::bnn ALIAS millrace_bnn)
millrace_set_options(millrace_bnn)
target_link_libraries(millrace_bnn PUBLIC millrace_bnn_host millrace::core PRIVATE fmt::fmt)

millrace_add_sources(millrace_bnn_host engine/plan fusion packing planner)
millrace_add_sources(millrace_bnn_host images arrays catalog decode image_set labels prepare)
millrace_add_sources(millrace_bnn_host import import_model)
millrace_add_sources(millrace_bnn_host network network resnet18)

millrace_add_sources(millrace_bnn engine executor portable/byte_words portable/kernels)
millrace_add_sources(millrace_bnn ensemble ballot ensemble local_members)
millrace_add_sources(millrace_bnn verbs bench infer verbs)

# Batch norm is folded with a rounding after each operation.
set_property(SOURCE network/network.cpp PROPERTY COMPILE_OPTIONS -ffp-contract=off)
# The loops that resize an image are to be vectorised.
set_property(SOURCE images/prepare.cpp PROPERTY COMPILE_OPTIONS -O3)

foreach(codec IN ITEMS JPEG PNG)
  if(MILLRACE_HAVE_${codec})
    target_link_libraries(millrace_bnn_host PRIVATE ${codec}::${codec})
  endif()
  set_property(SOURCE images/decode.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS MILLRACE_HAVE_${codec}=$<BOOL:${MILLRACE_HAVE_${codec}}>)
endforeach()

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp DOC "Folder that holds protozero's headers, for reading ONNX")
if(PROTOZERO_INCLUDE_DIR)
  target_include_directories(millrace_bnn_host SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
  millrace_add_sources(millrace_bnn_host import/detail bit_planes builder constant_folding elementwise_operators layer_operators
    onnx_file onnx_reader operators tensor)
else()
  message(STATUS "Without protozero, ONNX models cannot be read")
  set_property(SOURCE import/import_model.cpp PROPERTY COMPILE_DEFINITIONS MILLRACE_WITHOUT_ONNX)
endif()

if(MILLRACE_BACKEND_CUDA)
  millrace_add_sources(millrace_bnn engine/tensor_cores launch)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Compiled for their instructions whatever MILLRACE_CPU_ARCH is, and chosen when the program runs.
  add_library(millrace_bnn_x86 STATIC engine/x86/avx2.cpp engine/x86/avx2_bits.cpp engine/x86/avx512.cpp)
  millrace_set_options(millrace_bnn_x86)
  target_include_directories(millrace_bnn_x86 PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(millrace_bnn_x86 PRIVATE -mavx2 -mfma -mtune=znver2)
  # Its vectors are explicit, and vectorised addresses only slow it.
  set_property(SOURCE engine/x86/avx2_bits.cpp PROPERTY COMPILE_OPTIONS -fno-tree-vectorize)
  set_property(SOURCE engine/x86/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512bw -mavx512vpopcntdq -mtune=icelake-server)
  millrace_add_sources(millrace_bnn engine/x86 launch)
  target_link_libraries(millrace_bnn PRIVATE millrace_bnn_x86)
  target_compile_definitions(millrace_bnn PUBLIC MILLRACE_BNN_X86=1)
endif()
