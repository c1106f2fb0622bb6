target_sources(millrace_potential_host PRIVATE errors.cpp frame_dealer.cpp)
target_sources(millrace_potential PRIVATE predict.cpp)
