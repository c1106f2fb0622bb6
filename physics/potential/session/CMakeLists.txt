target_sources(millrace_potential_host PRIVATE
  assessment.cpp data_sets.cpp dimers.cpp history.cpp keys.cpp nep_in.cpp outputs.cpp report.cpp session.cpp
  start_model.cpp)
target_sources(millrace_potential PRIVATE train_verb.cpp)
