#pragma once

#include "physics/atmosphere/detail/host_spectra.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// Replaces the ground of a start by the map of read_orography(), and leaves the air where it is: the surface pressure
/// becomes the pressure at the new height, and shallow water keeps its free surface. Collective.
void raise_mountains(HostSpectra& spectra, const Settings& settings, const OrographySettings& orography,
                     const std::vector<double>& map, InitialSpectra& start);

}  // namespace millrace::atmosphere::detail
