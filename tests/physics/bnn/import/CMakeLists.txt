if(NOT PROTOZERO_INCLUDE_DIR)
  message(STATUS "Without protozero, the tests of model files are left out")
  return()
endif()

millrace_add_test(NAME bnn_import_test SOURCES import_test.cpp LIBRARIES millrace_bnn_host)
target_compile_definitions(bnn_import_test PRIVATE EXPORTS="${PROJECT_SOURCE_DIR}/tests/end_to_end/bnn_exports/")
