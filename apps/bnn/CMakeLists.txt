if(EXISTS "${PROJECT_SOURCE_DIR}/physics/bnn/engine/executor.cpp")
  millrace_add_app(millrace-bnn SOURCES main.cpp LIBRARIES millrace::bnn)
endif()
