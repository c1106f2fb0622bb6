target_sources(millrace_potential_host PRIVATE
  assessment.cpp coverage.cpp data_sets.cpp dimers.cpp history.cpp keys.cpp label_checks.cpp label_units.cpp nep_in.cpp
  outliers.cpp outputs.cpp report.cpp session.cpp start_model.cpp worst_frames.cpp)
target_sources(millrace_potential PRIVATE train_verb.cpp)
