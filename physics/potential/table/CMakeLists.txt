target_sources(millrace_potential_host PRIVATE cell_values.cpp column_builder.cpp csv_reader.cpp header.cpp records.cpp
  table.cpp)
