target_sources(millrace_potential_host PRIVATE cells.cpp csv_reader.cpp records.cpp table.cpp)
