target_sources(millrace_host PRIVATE
  config.cpp
  schema.cpp
  detail/case_file.cpp
  detail/command_line.cpp
  detail/duration.cpp
  detail/help.cpp
  detail/named_tables.cpp
  detail/toml_reader.cpp
  detail/toml_text.cpp
  detail/values.cpp
  detail/words.cpp)
