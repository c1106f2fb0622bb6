target_sources(millrace_bnn_host PRIVATE network.cpp synthetic.cpp tcbnn_resnet18.cpp)
# Batch norm is folded with a rounding after each operation.
set_source_files_properties(network.cpp TARGET_DIRECTORY millrace_bnn_host PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
