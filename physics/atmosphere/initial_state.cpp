#include "physics/atmosphere/detail/initial_state.hpp"

#include <cmath>

#include "core/sphere/detail/sphere_layout.hpp"
#include "physics/atmosphere/detail/field_order.hpp"
#include "physics/atmosphere/detail/mountains.hpp"
#include "physics/atmosphere/detail/named_states.hpp"
#include "physics/atmosphere/detail/sigma_layers.hpp"
#include "physics/atmosphere/input/initial_file.hpp"

namespace millrace::atmosphere::detail {
namespace {

InitialSpectra from_checkpoint(const Sphere& sphere, const Settings& settings) {
  SpectraRequest request{.harmonics = {},
                         .truncation = settings.truncation,
                         .sigma = SigmaLayers(settings.sigma_interfaces).centres(),
                         .reference = settings.reference,
                         .shallow_water = settings.shallow_water};
  for (const auto [m, n] : sphere.harmonics()) request.harmonics.emplace_back(m, n);
  return read_checkpoint_spectra(settings.initial_file, request, sphere.layout().mesh.comm());
}

InitialSpectra from_file(HostSpectra& spectra, const Settings& settings) {
  const Sphere& sphere = spectra.sphere();
  if (inspect_initial_file(settings.initial_file, sphere.layout().mesh.comm()).checkpoint)
    return from_checkpoint(sphere, settings);
  const ColumnRequest request{.sin_latitudes = sphere.grid().sin_latitudes(),
                              .longitudes = sphere.grid().longitudes(),
                              .rows = sphere.rows(),
                              .first_longitude = sphere.first_longitude(),
                              .longitude_count = sphere.longitude_count(),
                              .sigma = SigmaLayers(settings.sigma_interfaces).centres(),
                              .shallow_water = settings.shallow_water,
                              .gas_constant = settings.planet.gas_constant,
                              .gravity = settings.planet.gravity,
                              .record = settings.initial_record};
  const InitialColumns columns = read_initial_columns(settings.initial_file, request, sphere.layout().mesh.comm());

  CurlAndDivergence flow = spectra.curl_and_divergence(settings.layers(), columns.u, columns.v);
  InitialSpectra start{.vorticity = std::move(flow.curl), .divergence = std::move(flow.divergence)};
  const double unit = settings.shallow_water ? settings.planet.gravity : 1;
  start.scalar = spectra.analyze(settings.layers(), [&](const GridPoint& at, std::size_t i) {
    return unit * columns.scalar[i] - settings.reference[at.layer];
  });
  if (!settings.shallow_water) {
    start.log_pressure = spectra.analyze(1, [&](const GridPoint& /*at*/, std::size_t i) {
      return std::log(columns.surface_pressure[i] / standard_pressure);
    });
  }
  start.surface_geopotential = spectra.analyze(1, columns.surface_geopotential);
  return start;
}

InitialSpectra chosen_state(HostSpectra& spectra, const Settings& settings) {
  switch (settings.initial_state) {
    case InitialState::rest:
      return rest_with_noise(spectra.sphere(), settings);
    case InitialState::baroclinic_wave:
      return baroclinic_wave(spectra, settings);
    case InitialState::galewsky:
      return galewsky_jet(spectra, settings);
    case InitialState::williamson2:
      return williamson2(spectra, settings);
    case InitialState::williamson5:
      return williamson5(spectra, settings);
    case InitialState::file:
      break;
  }
  return from_file(spectra, settings);
}

}  // namespace

PackedStart initial_state(Stream& stream, const Sphere& sphere, const Settings& settings) {
  HostSpectra spectra(stream, sphere, settings.planet.radius);
  InitialSpectra start = chosen_state(spectra, settings);
  if (settings.orography) raise_mountains(spectra, settings, *settings.orography, start);

  const std::size_t harmonics = sphere.harmonics().size();
  const auto pack = [&](const Spectrum& spectrum, std::size_t place, std::size_t width, std::vector<double>& packed) {
    packed.resize(2 * harmonics * width);
    for (std::size_t i = 0; i < spectrum.size(); ++i) {
      const std::size_t harmonic = i % harmonics;
      if (spectra.factors()[harmonic].beyond_truncation) continue;
      double* real_part = &packed[2 * harmonic * width + place + i / harmonics];
      real_part[0] = spectrum[i].real();
      real_part[width] = spectrum[i].imag();
    }
  };
  const StateOrder order(settings.layers());
  PackedStart packed;
  pack(start.vorticity, order.vorticity, order.padded_count, packed.state);
  pack(start.divergence, order.divergence, order.padded_count, packed.state);
  pack(start.scalar, order.scalar, order.padded_count, packed.state);
  pack(start.log_pressure, order.log_pressure, order.padded_count, packed.state);
  pack(start.surface_geopotential, 0, 1, packed.surface_geopotential);
  return packed;
}

}  // namespace millrace::atmosphere::detail
