target_sources(millrace_bnn PRIVATE ballot.cpp ensemble.cpp local_members.cpp)
