add_subdirectory(support)
millrace_add_present_subdirectories(core/comm core/config core/driver core/exec core/io core/linalg core/profile
  core/sphere core/state physics/atmosphere/input physics/atmosphere end_to_end)
millrace_add_present_subdirectories(core/particles physics/potential)
