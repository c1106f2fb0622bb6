target_sources(millrace_host PRIVATE cell.cpp neighbor_search.cpp)
target_sources(millrace_core PRIVATE
  bins.cpp decomposition.cpp domain.cpp halo.cpp neighbor_list.cpp pair_histogram.cpp particle_store.cpp)
