target_sources(millrace_potential_host PRIVATE invariants.cpp model.cpp model_reader.cpp model_writer.cpp zbl.cpp)
target_sources(millrace_potential PRIVATE device_model.cpp evaluator.cpp kernels.cpp tiling.cpp)
