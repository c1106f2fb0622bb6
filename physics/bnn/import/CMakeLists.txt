target_sources(millrace_bnn_host PRIVATE import_model.cpp detail/tcbnn_reader.cpp)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp DOC "Folder that holds protozero's headers, for reading ONNX")
if(NOT PROTOZERO_INCLUDE_DIR)
  message(STATUS "Without protozero, ONNX models cannot be read")
  set_source_files_properties(import_model.cpp TARGET_DIRECTORY millrace_bnn_host PROPERTIES
    COMPILE_DEFINITIONS MILLRACE_WITHOUT_ONNX)
  return()
endif()

target_include_directories(millrace_bnn_host SYSTEM PRIVATE "${PROTOZERO_INCLUDE_DIR}")
target_sources(millrace_bnn_host PRIVATE
  detail/builder.cpp detail/builder_layers.cpp detail/builder_signs.cpp detail/call.cpp detail/constant_folding.cpp
  detail/elementwise_operators.cpp detail/layer_operators.cpp detail/layout_operators.cpp detail/onnx_file.cpp
  detail/onnx_reader.cpp detail/onnx_tensor.cpp detail/sign_cases.cpp detail/tensor.cpp)
