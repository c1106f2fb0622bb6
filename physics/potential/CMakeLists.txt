# Like the core, two libraries, the first of them free of Kokkos.

add_library(millrace_potential_host STATIC)
millrace_set_options(millrace_potential_host OPTIMIZE 2)
target_link_libraries(millrace_potential_host PUBLIC millrace::host PRIVATE fmt::fmt nlohmann_json::nlohmann_json)

add_library(millrace_potential STATIC)
add_library(millrace::potential ALIAS millrace_potential)
millrace_set_options(millrace_potential)
target_link_libraries(millrace_potential PUBLIC millrace_potential_host millrace::core)
# A square root that may set errno is not vectorised.
target_compile_options(millrace_potential PRIVATE -fno-math-errno)

millrace_add_sources(millrace_potential_host fit dataset model settings)
millrace_add_sources(millrace_potential_host md atoms course d3_model files frames groups h5md_file memory_need
  observables run_in saved_state settings stage structure system)
millrace_add_sources(millrace_potential_host measure atom_correlations dumps lag_sums measurements phonons statics
  tables transport)
millrace_add_sources(millrace_potential_host nep error_sums invariants model model_file)
millrace_add_sources(millrace_potential_host sample sample_verb stillinger_weber)
millrace_add_sources(millrace_potential_host structures deck elements fields frame unit_survey xyz_frame xyz_reader
  xyz_writer)
millrace_add_sources(millrace_potential_host train data_sets keys label_checks nep_in outliers outputs parameters report
  session start_model)

millrace_add_sources(millrace_potential fit apply_verb fit_verb fused_passes gemm_passes learner)
millrace_add_sources(millrace_potential md dispersion dynamics force_field force_pass integrator observer
  tile_kernels)
millrace_add_sources(millrace_potential measure device_correlator device_probe)
millrace_add_sources(millrace_potential nep device_model evaluator tiling)
millrace_add_sources(millrace_potential optimize gradient_descent levenberg_marquardt)
millrace_add_sources(millrace_potential predict predict)
millrace_add_sources(millrace_potential simulate md_verb)
millrace_add_sources(millrace_potential train block_kernels frame_set nep_trainer objective plan train_verb)
if(MILLRACE_BACKEND_CUDA)
  target_sources(millrace_potential PRIVATE fit/cuda/narrow_passes.cpp)
endif()
