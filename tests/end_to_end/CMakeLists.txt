# Each test_*.py in this folder is one test of ctest.
list(JOIN MILLRACE_TEST_LAUNCHER "\" \"" launcher)
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "end_to_end." name ${name})
  add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" -B -m pytest -p no:cacheprovider -q -rs "${script}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS end_to_end
    ENVIRONMENT "MILLRACE_BIN=${PROJECT_BINARY_DIR}/bin;MILLRACE_LAUNCHER=\"${launcher}\"")
endforeach()
