#pragma once

#include "physics/atmosphere/detail/host_spectra.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// Replaces the ground of a start by that of `orography`, and leaves the air where it is: the surface pressure
/// becomes the pressure at the new height, and shallow water keeps its free surface. Collective.
void raise_mountains(HostSpectra& spectra, const Settings& settings, const OrographySettings& orography,
                     InitialSpectra& start);

}  // namespace millrace::atmosphere::detail
