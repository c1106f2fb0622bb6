target_sources(millrace_host PRIVATE cell.cpp neighbor_search.cpp)
