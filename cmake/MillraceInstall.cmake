# What `cmake --install` and CPack put in a prefix.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Millrace)
# Apart from the prefix's own folders, where a system's packages may have other versions.
set(bundled_folder ${CMAKE_INSTALL_LIBDIR}/millrace)

function(millrace_export_libraries component folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    string(REGEX REPLACE "^millrace_" "" name ${target})
    # These are headers alone, which users need not have.
    get_property(linked TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
    list(FILTER linked EXCLUDE REGEX "LINK_ONLY:(CLI11|nlohmann_json|[Pp]rotozero)::")
    set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INTERFACE_LINK_LIBRARIES "${linked}")
    install(TARGETS ${target} EXPORT Millrace-${component})
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    millrace_export_libraries(${component} "${child}")
  endforeach()
endfunction()

# millrace_add_sources(target folder name...), where each name is that of a .cpp file without its ending.
function(millrace_add_sources target folder)
  list(TRANSFORM ARGN REPLACE ".+" "${folder}/\\0.cpp" OUTPUT_VARIABLE files)
  target_sources(${target} PRIVATE ${files})
endfunction()

# millrace_add_component(name LIBRARIES folder... [APPS folder...])
# Builds the folders, and installs their libraries as a component of the package, with their headers and example cases.
function(millrace_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;APPS")
  foreach(folder IN LISTS arg_LIBRARIES)
    add_subdirectory(${folder})
    millrace_export_libraries(${name} "${PROJECT_SOURCE_DIR}/${folder}")
    install(DIRECTORY ${folder}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/millrace/${folder} FILES_MATCHING PATTERN *.hpp)
  endforeach()
  install(EXPORT Millrace-${name} NAMESPACE millrace:: DESTINATION ${package_folder})
  foreach(folder IN LISTS arg_APPS)
    add_subdirectory(${folder})
    if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/cases")
      cmake_path(GET folder FILENAME app)
      install(DIRECTORY ${folder}/cases/ DESTINATION ${CMAKE_INSTALL_DATADIR}/millrace/cases/${app})
    endif()
  endforeach()
endfunction()

macro(millrace_install_package)
  set(cmake_folder "${PROJECT_SOURCE_DIR}/cmake")
  configure_package_config_file("${cmake_folder}/MillraceConfig.cmake.in" MillraceConfig.cmake
    INSTALL_DESTINATION ${package_folder} PATH_VARS bundled_folder)
  # Programs keep working in every later release.
  write_basic_package_version_file(MillraceConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  file(GLOB find_modules "${cmake_folder}/Find*.cmake")
  install(FILES "${PROJECT_BINARY_DIR}/MillraceConfig.cmake" "${PROJECT_BINARY_DIR}/MillraceConfigVersion.cmake"
    "${cmake_folder}/MillraceNvcc.cmake" "${cmake_folder}/MillraceTargets.cmake" ${find_modules}
    DESTINATION ${package_folder})
  install(PROGRAMS "${cmake_folder}/route_to_nvcc" DESTINATION ${package_folder})
  install(FILES "${PROJECT_BINARY_DIR}/generated/core/build_config.hpp"
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/millrace/core)
  install(FILES "${PROJECT_BINARY_DIR}/share/millrace/d3.json" DESTINATION ${CMAKE_INSTALL_DATADIR}/millrace OPTIONAL)
  install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/millrace)
  install(FILES README.md LICENSE CITATION.cff DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/millrace)
  install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/millrace)
  foreach(prefix IN LISTS MILLRACE_BUNDLED)
    install(DIRECTORY "${prefix}/" DESTINATION ${bundled_folder} USE_SOURCE_PERMISSIONS
      PATTERN log EXCLUDE PATTERN .complete EXCLUDE PATTERN pkgconfig EXCLUDE PATTERN man EXCLUDE)
  endforeach()
  if(PROJECT_IS_TOP_LEVEL)
    include(MillraceDebian)
  endif()
endmacro()
