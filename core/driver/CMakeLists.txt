target_sources(millrace_host PRIVATE
  detail/claims.cpp
  detail/console.cpp
  detail/keys.cpp
  detail/lineage.cpp
  detail/memory.cpp
  detail/output_contents.cpp
  detail/output_file.cpp
  detail/output_store.cpp
  detail/profiling.cpp
  detail/progress.cpp
  detail/provenance.cpp
  detail/resumption.cpp
  detail/run_files.cpp
  detail/run_store.cpp
  detail/schedule.cpp
  detail/signals.cpp
  detail/targets.cpp
  detail/version.cpp
  detail/wall_clock.cpp
  result_file.cpp
  summary.cpp)

target_sources(millrace_core PRIVATE
  detail/archive.cpp
  detail/gather.cpp
  detail/job.cpp
  detail/simulation.cpp
  detail/snapshot.cpp
  detail/step_loop.cpp
  program.cpp)
