# Like the core, two libraries, the first of them free of Kokkos. Each folder includes only those that come before it:
# settings, input, dynamics, start, forcing, schemes, transport, tracers, model, statistics, ensemble, output, column.

add_library(millrace_atmosphere_host STATIC)
millrace_set_options(millrace_atmosphere_host OPTIMIZE 2)
target_link_libraries(millrace_atmosphere_host PUBLIC millrace::host PRIVATE fmt::fmt)

add_library(millrace_atmosphere STATIC atmosphere.cpp keys.cpp)
add_library(millrace::atmosphere ALIAS millrace_atmosphere)
millrace_set_options(millrace_atmosphere)
target_link_libraries(millrace_atmosphere PUBLIC millrace_atmosphere_host millrace::core)

millrace_add_sources(millrace_atmosphere_host settings integrator levels member_plan output_keys physics_settings
  settings step_and_mesh step_division tracer_settings)
millrace_add_sources(millrace_atmosphere_host input conventions file_fields gridded_file input_series level_reader
  orography_file regrid)
millrace_add_sources(millrace_atmosphere_host start checkpoint_start file_defaults initial_file source)
millrace_add_sources(millrace_atmosphere_host column column_file)

millrace_add_sources(millrace_atmosphere dynamics explicit_terms fixers spectral_space time_scheme)
millrace_add_sources(millrace_atmosphere start host_spectra initial_state mountains start_file)
millrace_add_sources(millrace_atmosphere forcing forcing_set forcing_setup input_fields)
millrace_add_sources(millrace_atmosphere schemes scheme_suite step_physics)
millrace_add_sources(millrace_atmosphere transport grid_transport)
millrace_add_sources(millrace_atmosphere tracers tracers)
millrace_add_sources(millrace_atmosphere model diagnostics field_source model_run)
millrace_add_sources(millrace_atmosphere statistics climate sampling)
millrace_add_sources(millrace_atmosphere ensemble ensemble pace)
millrace_add_sources(millrace_atmosphere output record_maker snapshot_file statistics_file)
millrace_add_sources(millrace_atmosphere column column_verb)
