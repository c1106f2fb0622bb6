# Like the core, two libraries; each folder adds its files to one or both of them.

add_library(millrace_bnn_host STATIC)
millrace_set_options(millrace_bnn_host OPTIMIZE 2)
target_link_libraries(millrace_bnn_host PUBLIC millrace::host PRIVATE fmt::fmt)

add_library(millrace_bnn STATIC)
add_library(millrace::bnn ALIAS millrace_bnn)
millrace_set_options(millrace_bnn)
target_link_libraries(millrace_bnn PUBLIC millrace_bnn_host millrace::core)

add_subdirectory(engine)
add_subdirectory(import)
add_subdirectory(network)
add_subdirectory(ensemble)
add_subdirectory(images)
add_subdirectory(verbs)
