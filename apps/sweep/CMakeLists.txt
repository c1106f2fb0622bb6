# It needs only Python's standard library.
configure_file(millrace_sweep.py "${PROJECT_BINARY_DIR}/bin/millrace-sweep" COPYONLY USE_SOURCE_PERMISSIONS)
install(PROGRAMS "${PROJECT_BINARY_DIR}/bin/millrace-sweep" TYPE BIN)
