#include "physics/atmosphere/tracers/tracers.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/input/conventions.hpp"
#include "physics/atmosphere/input/file_fields.hpp"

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

/// On this rank's part of all layers. Collective. The surface pressure, in Pa, places a file's pressure levels.
GridValues initial_tracer(HostSpectra& spectra, const Settings& settings, const TracerSettings& tracer,
                          const GridValues& surface_pressure, const StartFile& file) {
  const TracerStart& start = tracer.initial;
  const std::vector<double> sigma = SigmaLayers(settings.sigma_interfaces).centres();
  std::optional<GridValues> from_file;
  if (start.shape == TracerShape::inherited) {
    from_file = file.tracer(spectra, settings, tracer, surface_pressure);
    if (!from_file) return GridValues(settings.layers() * surface_pressure.size(), start.background);
  } else if (start.shape == TracerShape::file) {
    const auto fits = [](std::string_view units) { return !is_scaled_ratio(units); };
    if (start.value == 1 && !tracer.is_humidity)
      check_units(tracer, start.source, fits, "give the factor as its initial.value", spectra.sphere());
    from_file = file.tracer_from_its_file(spectra.sphere(), settings, tracer, surface_pressure);
  }
  return spectra.tabulate(settings.layers(), [&](const GridPoint& at, std::size_t index) {
    if (sigma[at.layer] < start.sigma_range[0] || sigma[at.layer] > start.sigma_range[1]) return start.background;
    const double distance = angle_between(start.centre, at.longitude, at.sin_latitude) * settings.planet.radius;
    const double value = from_file ? start.value * (*from_file)[index]
                                   : start.background + start.value * height_of(start.shape, distance / start.radius);
    return tracer.non_negative ? std::max(value, 0.0) : value;
  });
}

/// Likewise the flux from point sources into each layer.
GridValues tracer_emission(const Sphere& sphere, const Settings& settings, const TracerSettings& tracer) {
  const SigmaLayers sigma(settings.sigma_interfaces);
  const std::size_t points = sphere.rows().size() * sphere.longitude_count();
  GridValues emission(sigma.count() * points);
  const TracerSource& source = tracer.source;
  for (std::size_t i = 0; i < source.rates.size(); ++i) {
    int layer = 0;
    while (sigma.interfaces()[layer + 1] < source.sigmas[i]) ++layer;
    const Place place{source.longitudes[i], source.latitudes[i]};
    const GridValues spread = unit_gaussian(sphere, place, source.radius, settings.planet.radius);
    for (std::size_t point = 0; point < points; ++point)
      emission[layer * points + point] += source.rates[i] * spread[point];
  }
  return emission;
}

/// A monotone tracer decays once a step, and exactly.
double decay_rate(const TracerSettings& tracer, double dt) {
  return tracer.transport == Transport::spectral ? 1 / tracer.decay_time : -std::expm1(-dt / tracer.decay_time) / dt;
}

}  // namespace

/// A constant field for each tracer, which the synthesis takes to every rank. It is the number nearest 0 within the
/// range of the layers' global means, so that a poor layer does not get the errors of a rich one.
template <class Real>
struct FillTracerMeans {
  const Real* global_means;  ///< the harmonic (0, 0)
  Real* means;
  int layers;

  KOKKOS_FUNCTION void operator()(std::int64_t tracer) const {
    Real lowest = global_means[tracer * layers];
    Real highest = lowest;
    for (int k = 1; k < layers; ++k) {
      const Real mean = global_means[tracer * layers + k];
      lowest = mean < lowest ? mean : lowest;
      highest = mean > highest ? mean : highest;
    }
    means[tracer] = lowest > 0 ? lowest : highest < 0 ? highest : 0;
  }
};

template <class Real>
struct TracerStage {
  ExplicitStage<Real> stage;
  const HarmonicFactors<Real>* factors;
  const Real* filter;
  GridTerms terms;
  SpectralStack<Real> spectra;
  SpectralStack<Real> base;
  SpectralStack<Real> memory;
  SpectralStack<Real> target;

  static constexpr int phases = 1;
  static KOKKOS_FUNCTION int scratch_size() { return 0; }

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void run(int harmonic, Lanes<Real> k, Real* /*scratch*/) const {
    const HarmonicFactors<Real>& f = factors[harmonic];
    if (f.beyond_truncation) return;
    const Complex<Pack<Real>> tendency = load(spectra, f.row, terms.tracer_sources, k) -
                                         load(spectra, f.row, terms.tracer_fluxes_east, k).times_i() * f.zonal -
                                         load(spectra, f.row_below, terms.tracer_fluxes_north, k) * f.divergence.below -
                                         load(spectra, f.row_above, terms.tracer_fluxes_north, k) * f.divergence.above;
    Complex<Pack<Real>> kept = load(memory, harmonic, 0, k);
    const Complex<Pack<Real>> value = stage.advance(load(base, harmonic, 0, k), tendency, kept);
    store(memory, harmonic, 0, k, kept);
    store(target, harmonic, 0, k, value * (stage.filtered ? filter[f.degree] : Real(1)));
  }
};

template <class Real>
struct StoreLayers {
  GridFields<Real> grid;
  int layers;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    for (int k = 0; k < layers; ++k) grid.store(at, k, at.input(k));
  }
};

template <class Real>
Tracers<Real>::Tracers(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings,
                       ExplicitTerms<Real>& terms, InputFields<Real>& inputs)
    : stream_(stream), space_(space), settings_(settings), terms_(terms) {
  if (settings.tracers.empty()) return;
  const int layers = settings.layers();
  const auto on_grid = [&](const char* label, int tracers) {
    return zeros<Real***>(label, tracers * layers, terms.context().rows, terms.context().longitudes);
  };
  spectra_ =
      TimeLevels<Real>("millrace::atmosphere::tracers", settings.leapfrog, space.harmonics(), 2, spectral() * layers);
  grid_ = on_grid("millrace::atmosphere::non_negative_tracers", settings.non_negative_tracers());
  monotone_ = on_grid("millrace::atmosphere::monotone_tracers", settings.monotone_tracers());
  emissions_ = on_grid("millrace::atmosphere::tracer_emissions",
                       static_cast<int>(std::ranges::count_if(settings.tracers, &TracerSettings::has_point_sources)));
  if (settings.non_negative_tracers() < spectral())
    output_transform_.emplace(stream, space.tables, layers, 0, space.method);
  if (spectral() > 0 || std::ranges::any_of(settings.tracers, &TracerSettings::has_sources)) add_sources(inputs);
}

// Unlike the initial fields, the sources are made anew on a restart, which may have changed them.
template <class Real>
void Tracers<Real>::add_sources(InputFields<Real>& inputs) {
  using Body = TracerSources<Real>;
  const Sphere& sphere = space_.tables.sphere;
  const int layers = settings_.layers();
  std::vector<typename Body::Entry> entries;
  int emitted = 0;
  for (const TracerSettings& tracer : settings_.tracers) {
    typename Body::Entry entry{tracer.source.start,
                               tracer.source.stop,
                               static_cast<Real>(decay_rate(tracer, settings_.dt)),
                               static_cast<Real>(tracer.source.uniform),
                               absent,
                               nullptr,
                               tracer.has_sources()};
    if (tracer.has_point_sources()) {
      const GridValues emission = tracer_emission(sphere, settings_, tracer);
      entry.emission = std::exchange(emitted, emitted + layers);
      upload(stream_, emissions_.data() + entry.emission * (emission.size() / layers), emission);
    }
    if (const InputFile& flux = tracer.source.surface_flux; !flux.path.empty()) {
      check_units(tracer, {flux.path, flux.variable, {}}, may_be_mass_flux, "convert the flux to kg m-2 s-1", sphere);
      entry.surface_flux = static_cast<const Real*>(inputs.open({flux, InputKind::map}).values);
    }
    entries.push_back(entry);
  }
  sources_ = to_device(stream_, "millrace::atmosphere::tracer_sources", entries);
  const Body body{sources_.data(), emissions_.data(), sources_.extent_int(0),
                  static_cast<Real>(column_mass_unit(settings_))};
  terms_.add(std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::tracer_sources", body,
                                                        Body::operations_in_a_layer * layers * spectral()));
}

template <class Real>
void Tracers<Real>::follow_step() {
  if (sources_.size() == 0) return;
  auto entries = to_host(stream_, sources_);
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i].decay_rate = static_cast<Real>(decay_rate(settings_.tracers[i], settings_.dt));
  stream_.copy_bytes(sources_.data(), entries.data(), entries.size() * sizeof(entries.front()));
  stream_.fence();
}

template <class Real>
void Tracers<Real>::add_advection() {
  if (spectral() == 0) return;
  using Body = TracerAdvection<Real>;
  terms_.add(std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::tracer_advection",
                                                        Body{spectral(), settings_.non_negative_tracers()},
                                                        Body::operations_in_a_layer * settings_.layers() * spectral()));
}

template <class Real>
DeviceView<Real***> Tracers<Real>::grid_values(int tracer) const {
  const int first = (tracer < spectral() ? tracer : tracer - spectral()) * settings_.layers();
  return Kokkos::subview(tracer < spectral() ? grid_ : monotone_, std::pair(first, first + settings_.layers()),
                         Kokkos::ALL, Kokkos::ALL);
}

template <class Real>
void Tracers<Real>::initialize(HostSpectra& host, const GridValues& surface_pressure, const StartFile& file) {
  const std::size_t layers = settings_.layers();

  std::vector<double> packed(spectra_.now.size());
  for (int i = 0; i < std::ssize(settings_.tracers); ++i) {
    const GridValues values = initial_tracer(host, settings_, settings_.tracers[i], surface_pressure, file);
    if (settings_.tracers[i].is_gridded()) upload(stream_, grid_values(i).data(), values);
    if (i >= spectral()) continue;
    pack_spectrum(host.truncated(settings_.layers(), host.analyze(settings_.layers(), values)), space_.harmonics(),
                  i * layers, packed);
  }
  upload(stream_, spectra_.now.data(), packed);
}

template <class Real>
void Tracers<Real>::fill_stack(Level level) {
  if (spectral() == 0) return;
  const GridInputs& order = terms_.input_order();
  space_.copy_to_stack(stream_, spectra_[level], 0, spectral() * order.layers, terms_.inputs(), order.tracers);
  if (!space_.has_global_mean()) return;
  parallel_for("millrace::atmosphere::tracer_means", stream_, spectral(),
               FillTracerMeans<Real>{spectra_[level].data(), terms_.inputs().data + order.tracer_means, order.layers});
}

template <class Real>
void Tracers<Real>::take_stage(const ExplicitStage<Real>& stage, const Real* filter) {
  if (spectral() == 0) return;
  const char* label = "millrace::atmosphere::tracer_stage";
  const auto reals = static_cast<double>(spectra_.now.size());
  const Region region(label, stream_, Work::flops<Real>(10 * reals, 6 * reals * sizeof(Real)));
  internal::parallel_for_lanes<Real>(
      label, stream_, space_.harmonics(), spectral() * settings_.layers(),
      TracerStage<Real>{stage, space_.factors.data(), filter, terms_.order(), terms_.spectra(),
                        as_stack(spectra_[stage.base]), as_stack(spectra_.memory), as_stack(spectra_[stage.target])});
}

template <class Real>
void Tracers<Real>::declare(CheckpointFields& checkpoint) const {
  using Kokkos::ALL;
  const int layers = settings_.layers();
  for (int i = 0; i < std::ssize(settings_.tracers); ++i) {
    const std::string name = "tracer_" + settings_.tracers[i].name;
    const int stored_layers = settings_.shallow_water ? 0 : layers;
    if (i < spectral()) checkpoint.add_spectral("spectral_" + name, spectra_.now, i * layers, stored_layers);
    if (i < spectral() && settings_.leapfrog)
      checkpoint.add_spectral("earlier_spectral_" + name, spectra_.earlier, i * layers, stored_layers);
    if (!settings_.tracers[i].is_gridded()) continue;
    if (settings_.shallow_water) {
      checkpoint.add_grid(name, Kokkos::subview(grid_values(i), 0, ALL, ALL));
    } else {
      checkpoint.add_grid(name, grid_values(i));
    }
  }
}

template <class Real>
std::vector<GridVariable<Real>> Tracers<Real>::variables() {
  std::vector<GridVariable<Real>> all;
  for (int i = 0; i < std::ssize(settings_.tracers); ++i) {
    const TracerSettings& tracer = settings_.tracers[i];
    all.push_back({.name = tracer.name,
                   .units = tracer.units,
                   .long_name = tracer.is_humidity ? "specific humidity" : "passive tracer " + tracer.name,
                   .standard_name = tracer.is_humidity ? humidity_name : "",
                   .layered = !settings_.shallow_water,
                   .fill = [this, i](Real* target) { write_on_grid(i, target); }});
  }
  return all;
}

template <class Real>
void Tracers<Real>::write_on_grid(int tracer, Real* target) {
  const int layers = settings_.layers();
  if (settings_.tracers[tracer].is_gridded() || !output_transform_) {
    const DeviceView<Real***> values = grid_values(tracer);
    return stream_.copy_bytes(target, values.data(), values.size() * sizeof(Real));
  }
  space_.copy_to_stack(stream_, spectra_.now, tracer * layers, layers, output_transform_->inputs(), 0);
  output_transform_->apply("millrace::atmosphere::tracer_output",
                           StoreLayers<Real>{{target, grid_.extent_int(1), grid_.extent_int(2)}, layers});
}

template class Tracers<float>;
template class Tracers<double>;

}  // namespace millrace::atmosphere::detail
