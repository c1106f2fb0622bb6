target_sources(millrace_potential_host PRIVATE model_subset.cpp)
target_sources(millrace_potential PRIVATE faults.cpp force_field.cpp force_pass.cpp tile_kernels.cpp tile_plan.cpp)
