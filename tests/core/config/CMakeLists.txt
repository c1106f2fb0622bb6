millrace_add_test(NAME config_test SOURCES case_file_test.cpp command_line_test.cpp config_test.cpp named_tables_test.cpp
  LIBRARIES millrace::host)
