target_sources(millrace_potential_host PRIVATE errors.cpp frame_dealer.cpp text_output.cpp)
target_sources(millrace_potential PRIVATE predict.cpp)
