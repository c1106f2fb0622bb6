target_sources(millrace_potential_host PRIVATE dataset.cpp settings.cpp)
target_sources(millrace_potential PRIVATE learner.cpp training_loop.cpp verbs.cpp)
