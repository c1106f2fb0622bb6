#pragma once

#include "physics/atmosphere/detail/host_spectra.hpp"
#include "physics/atmosphere/detail/settings.hpp"
#include "physics/atmosphere/detail/start_file.hpp"

namespace millrace::atmosphere::detail {

/// Device layouts: [harmonic][real, imaginary][field].
struct PackedStart {
  std::vector<double> state;
  std::vector<double> surface_geopotential;
};

/// This rank's part of the start that the settings name, without the degree T + 1. Collective.
/// `ground` is what read_orography() gives, if the settings have an orography.
PackedStart initial_state(Stream& stream, const Sphere& sphere, const Settings& settings, const StartFile& file = {},
                          const std::vector<double>& ground = {});

}  // namespace millrace::atmosphere::detail
