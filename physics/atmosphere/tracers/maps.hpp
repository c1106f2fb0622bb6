#pragma once

#include "physics/atmosphere/detail/start_file.hpp"

// Both give this rank's part of all layers, and are collective.

namespace millrace::atmosphere::detail {

/// The surface pressure, in Pa, places a file's pressure levels.
GridValues initial_tracer(HostSpectra& spectra, const Settings& settings, const TracerSettings& tracer,
                          const GridValues& surface_pressure, const StartFile& file);

/// The tendency from point sources and the surface flux, in a column of the mass column_mass_unit().
GridValues tracer_emission(const Sphere& sphere, const Settings& settings, const TracerSettings& tracer);

}  // namespace millrace::atmosphere::detail
