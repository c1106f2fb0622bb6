# millrace_set_options(target [OPTIMIZE level])
# Gives a target the project's warnings and, in a Release build, an optimisation level (default 3).
function(millrace_set_options target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" OPTIMIZE "")
  if(NOT DEFINED arg_OPTIMIZE)
    set(arg_OPTIMIZE 3)
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O${arg_OPTIMIZE}>)
  if(MILLRACE_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# Builds the apps and nothing else.
add_custom_target(apps)

# millrace_add_app(millrace-name SOURCES file... LIBRARIES target...)
# The executable lands in bin/ of the build folder.
function(millrace_add_app name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  millrace_set_options(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  add_dependencies(apps ${name})
endfunction()
