# Like the core, two libraries; each folder adds its files to one or both of them.

add_library(millrace_potential_host STATIC)
millrace_set_options(millrace_potential_host OPTIMIZE 2)
target_link_libraries(millrace_potential_host PUBLIC millrace::host PRIVATE fmt::fmt)

add_library(millrace_potential STATIC)
add_library(millrace::potential ALIAS millrace_potential)
millrace_set_options(millrace_potential)
target_link_libraries(millrace_potential PUBLIC millrace_potential_host millrace::core)
# A square root that may set errno is not vectorised.
target_compile_options(millrace_potential PRIVATE -fno-math-errno)

add_subdirectory(fit)
add_subdirectory(forces)
add_subdirectory(md)
add_subdirectory(mlp)
add_subdirectory(nep)
add_subdirectory(optimize)
add_subdirectory(predict)
add_subdirectory(sample)
add_subdirectory(session)
add_subdirectory(structures)
add_subdirectory(table)
add_subdirectory(training)
