add_library(millrace_test_support STATIC shared_data.cpp temporary_folder.cpp)
target_link_libraries(millrace_test_support PUBLIC millrace::host GTest::gmock GTest::gtest)
millrace_set_options(millrace_test_support OPTIMIZE 1)
cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH beside_source)
set_source_files_properties(shared_data.cpp PROPERTIES
  COMPILE_DEFINITIONS "MILLRACE_DEFAULT_SHARED=\"${beside_source}/shared\"")

function(add_test_main variant library)
  add_library(millrace_test_main_${variant} OBJECT EXCLUDE_FROM_ALL main_${variant}.cpp)
  target_link_libraries(millrace_test_main_${variant} PUBLIC ${library} millrace_test_support)
  millrace_set_options(millrace_test_main_${variant} OPTIMIZE 1)
endfunction()

add_test_main(kokkos millrace::core)
add_test_main(ranks millrace::host)
add_test_main(ranks_kokkos millrace::core)

if(MILLRACE_HAVE_NETCDF)
  add_library(millrace_test_netcdf STATIC netcdf_sample.cpp)
  target_link_libraries(millrace_test_netcdf PUBLIC millrace::host NetCDF::NetCDF)
  millrace_set_options(millrace_test_netcdf OPTIMIZE 1)
endif()
