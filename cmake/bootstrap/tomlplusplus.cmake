# The CMake package of toml++ where ./bootstrap has unpacked its headers alone.
if(NOT TARGET tomlplusplus::tomlplusplus)
  add_library(tomlplusplus::tomlplusplus INTERFACE IMPORTED)
  target_include_directories(tomlplusplus::tomlplusplus INTERFACE "${CMAKE_CURRENT_LIST_DIR}/../../../include")
endif()
