#include "physics/atmosphere/tracers/maps.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/detail/file_fields.hpp"
#include "physics/atmosphere/detail/sigma_layers.hpp"
#include "physics/atmosphere/input/quantities.hpp"

namespace millrace::atmosphere::detail {
namespace {

double angle_between(const Place& place, double longitude, double sin_latitude) {
  const double cos_latitude = std::sqrt((1 - sin_latitude) * (1 + sin_latitude));
  const double cosine = std::sin(place.latitude) * sin_latitude +
                        std::cos(place.latitude) * cos_latitude * std::cos(longitude - place.longitude);
  return std::acos(std::clamp(cosine, -1.0, 1.0));
}

/// At a distance in units of its radius.
double height_of(TracerShape shape, double distance) {
  if (shape == TracerShape::gaussian) return std::exp(-distance * distance);
  if (shape == TracerShape::uniform) return 1;
  if (distance > 1) return 0;
  return shape == TracerShape::cylinder ? 1 : (1 + std::cos(std::numbers::pi * distance)) / 2;
}

/// In 1/m2, with the integral 1 on the model's grid. A narrow one falls into the nearest cells.
GridValues unit_gaussian(const Sphere& sphere, const Place& place, double radius, double planet_radius) {
  const GaussianGrid& grid = sphere.grid();
  std::vector<double> angles;
  for (const double mu : grid.sin_latitudes()) {
    for (int i = 0; i < grid.longitudes(); ++i) angles.push_back(angle_between(place, grid.longitude(i), mu));
  }
  const double nearest = std::ranges::min(angles);
  const double sharpness = std::min(std::pow(planet_radius / radius, 2), 1e12);
  const auto height = [&](double angle) {
    const double value = std::exp((nearest - angle) * (nearest + angle) * sharpness);
    return value < 1e-12 ? 0 : value;  // The far tail would be subnormal, which is slow.
  };
  double integral = 0;
  for (std::size_t i = 0; i < angles.size(); ++i) integral += grid.weights()[i / grid.longitudes()] * height(angles[i]);
  integral *= grid.longitude(1) * planet_radius * planet_radius;
  GridValues values;
  for (const int row : sphere.rows()) {
    for (int i = 0; i < sphere.longitude_count(); ++i) {
      const double value =
          height(angles[static_cast<std::size_t>(row) * grid.longitudes() + sphere.first_longitude() + i]);
      values.push_back(value / integral);
    }
  }
  return values;
}

/// Files are not converted, so a tracer in kg/kg cannot take one that is plainly in other units.
void check_units(const TracerSettings& tracer, const FileVariable& source, bool (*fits)(std::string_view),
                 std::string_view advice, const Sphere& sphere) {
  if (!is_mass_ratio(tracer.units)) return;
  const std::string units = units_of_field(source.file, source.variable, sphere.layout().mesh.comm());
  if (fits(units)) return;
  throw InputError(concat(source.file.string(), ": ", source.variable, " is in \"", units, "\", but the tracer ",
                          tracer.name, " is in ", tracer.units, "; ", advice, ", or set tracers.", tracer.name,
                          ".units"));
}

}  // namespace

GridValues initial_tracer(HostSpectra& spectra, const Settings& settings, const TracerSettings& tracer,
                          const GridValues& surface_pressure, const StartFile& file) {
  const TracerStart& start = tracer.initial;
  const std::vector<double> sigma = SigmaLayers(settings.sigma_interfaces).centres();
  std::optional<GridValues> from_file;
  if (start.shape == TracerShape::inherited) {
    from_file = file.tracer(spectra, settings, tracer.name, surface_pressure);
    if (!from_file) return spectra.tabulate(settings.layers(), [](const GridPoint&, std::size_t) { return 0.0; });
  } else if (start.shape == TracerShape::file) {
    const auto fits = [](std::string_view units) { return !is_scaled_ratio(units); };
    if (start.value == 1)
      check_units(tracer, start.source, fits, "give the factor as its initial.value", spectra.sphere());
    from_file = file.tracer_from_its_file(spectra.sphere(), settings, tracer, surface_pressure);
  }
  return spectra.tabulate(settings.layers(), [&](const GridPoint& at, std::size_t index) {
    if (sigma[at.layer] < start.sigma_range[0] || sigma[at.layer] > start.sigma_range[1]) return 0.0;
    const double distance = angle_between(start.centre, at.longitude, at.sin_latitude) * settings.planet.radius;
    const double value =
        start.value * (from_file ? (*from_file)[index] : height_of(start.shape, distance / start.radius));
    return tracer.non_negative ? std::max(value, 0.0) : value;
  });
}

GridValues tracer_emission(const Sphere& sphere, const Settings& settings, const TracerSettings& tracer) {
  const SigmaLayers sigma(settings.sigma_interfaces);
  const std::size_t points = sphere.rows().size() * sphere.longitude_count();
  GridValues emission(sigma.count() * points);
  const auto add_flux = [&](int layer, double factor, const GridValues& flux) {
    const double layer_mass = sigma.thickness(layer) * column_mass_unit(settings);
    for (std::size_t i = 0; i < points; ++i) emission[layer * points + i] += factor * flux[i] / layer_mass;
  };
  for (const PointSource& source : tracer.points) {
    int layer = 0;
    while (sigma.interfaces()[layer + 1] < source.sigma) ++layer;
    add_flux(layer, source.rate, unit_gaussian(sphere, source.place, tracer.point_radius, settings.planet.radius));
  }
  if (const FileVariable& flux = tracer.surface_flux; !flux.file.empty()) {
    check_units(tracer, flux, may_be_mass_flux, "convert the flux to kg m-2 s-1", sphere);
    add_flux(sigma.count() - 1, 1, read_map(flux.file, flux.variable, sphere));
  }
  return emission;
}

}  // namespace millrace::atmosphere::detail
