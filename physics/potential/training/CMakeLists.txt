target_sources(millrace_potential_host PRIVATE parameters.cpp)
target_sources(millrace_potential PRIVATE
  block_kernels.cpp frame_block.cpp frame_set.cpp nep_trainer.cpp objective.cpp plan.cpp)
