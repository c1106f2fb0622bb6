# The launcher finds the package by a relative path, so bin/ and share/ can move together.
if(NOT Python3_FOUND)
  message(STATUS "No Python 3: millrace-plot is left out")
  return()
endif()

file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" millrace_plot/*.py)
foreach(module IN LISTS modules)
  configure_file(${module} "${PROJECT_BINARY_DIR}/share/millrace/python/${module}" COPYONLY)
endforeach()
configure_file(millrace-plot.in "${PROJECT_BINARY_DIR}/bin/millrace-plot" @ONLY USE_SOURCE_PERMISSIONS)

install(PROGRAMS "${PROJECT_BINARY_DIR}/bin/millrace-plot" TYPE BIN)
install(DIRECTORY "${PROJECT_BINARY_DIR}/share/millrace/python" DESTINATION share/millrace PATTERN __pycache__ EXCLUDE)
