#pragma once

#include "physics/atmosphere/detail/initial_state.hpp"

// But for the state of rest, each is the same flow whatever reference temperature or geopotential is chosen.

namespace millrace::atmosphere::detail {

inline constexpr double galewsky_depth = 1e4;
inline constexpr double williamson2_geopotential = 2.94e4;
inline constexpr double williamson5_height = 5960;

/// The reference state, with large-scale noise in the scalar that depends on the seed alone.
InitialSpectra rest_with_noise(const Sphere& sphere, const Settings& settings);

/// Jablonowski and Williamson (2006), with the perturbation.
InitialSpectra baroclinic_wave(HostSpectra& spectra, const Settings& settings);
double baroclinic_wave_mean_temperature(double sigma, const Planet& planet);

/// Galewsky, Scott and Polvani (2004), balanced in the discrete equations.
InitialSpectra galewsky_jet(HostSpectra& spectra, const Settings& settings);

/// Williamson et al. (1992), case 2: steady solid-body flow along the equator.
InitialSpectra williamson2(HostSpectra& spectra, const Settings& settings);

/// Their case 5: such a flow meets a conical mountain.
InitialSpectra williamson5(HostSpectra& spectra, const Settings& settings);

}  // namespace millrace::atmosphere::detail
