target_sources(millrace_bnn PRIVATE bench.cpp infer.cpp keys.cpp timings.cpp)
target_sources(millrace_bnn_host PRIVATE outputs.cpp)
target_link_libraries(millrace_bnn PRIVATE fmt::fmt)
