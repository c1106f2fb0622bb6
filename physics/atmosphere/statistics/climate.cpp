#include "physics/atmosphere/statistics/climate.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

// A sample is an array of doubles for the whole globe. Each rank writes its share of every sum, and zero where it has
// none, so that one all-reduce completes it.

namespace millrace::atmosphere::detail {

/// The first sections of a sample, each [layer][latitude]: zonal means of these, and then of their eddy parts.
enum Moment {
  of_east,
  of_north,
  of_scalar_value,
  of_scalar_squared,
  of_east_north,
  of_north_scalar,
  of_kinetic,
  of_mass_flux
};

/// This rank's share of the grid.
struct GridShare {
  const int* row_of_latitude;  ///< `absent` for other ranks'
  int latitudes;
  int rows;
  int longitudes;
  double weight;  ///< of one point in a zonal mean
};

template <class Real>
struct ZonalMoments {
  GridShare grid;
  int layers;
  const Real* u;
  const Real* v;
  const Real* scalar;
  const Real* surface_pressure;
  bool shallow_water;  ///< It has neither that nor a mass flux.
  double* sample;

  KOKKOS_FUNCTION void operator()(int layer, int latitude) const {
    const int row = grid.row_of_latitude[latitude];
    const int longitudes = row == absent ? 0 : grid.longitudes;
    const std::int64_t first = (std::int64_t{layer} * grid.rows + row) * grid.longitudes;
    const Real* weights = shallow_water ? scalar : surface_pressure;
    Kokkos::Array<double, of_mass_flux + 1> sum{};
    for (int i = 0; i < longitudes; ++i) {
      const double east = u[first + i];
      const double north = v[first + i];
      const double value = scalar[first + i];
      sum[of_east] += east;
      sum[of_north] += north;
      sum[of_scalar_value] += value;
      sum[of_scalar_squared] += value * value;
      sum[of_east_north] += east * north;
      sum[of_north_scalar] += north * value;
      sum[of_kinetic] += (east * east + north * north) / 2;
      sum[of_mass_flux] += north * weights[std::int64_t{row} * grid.longitudes + i];
    }
    for (int moment = 0; moment < of_mass_flux + (shallow_water ? 0 : 1); ++moment)
      sample[(std::int64_t{moment} * layers + layer) * grid.latitudes + latitude] = sum[moment] * grid.weight;
  }
};

template <class Real>
struct ZonalMean {
  GridShare grid;
  const Real* values;
  double* mean;

  KOKKOS_FUNCTION void operator()(int layer, int latitude) const {
    const int row = grid.row_of_latitude[latitude];
    double sum = 0;
    for (int i = 0; i < (row == absent ? 0 : grid.longitudes); ++i)
      sum += values[(std::int64_t{layer} * grid.rows + row) * grid.longitudes + i];
    mean[std::int64_t{layer} * grid.latitudes + latitude] = sum * grid.weight;
  }
};

/// Turns complete moments into those of the departures from the zonal means, and the mass flux into its streamfunction.
struct EddyParts {
  int layers;
  int latitudes;
  const HybridPressure<double>* spans;
  const double* circle_over_gravity;  ///< for each latitude; null without a mass flux
  double* sample;

  KOKKOS_FUNCTION void operator()(std::int64_t latitude) const {
    const std::int64_t section = std::int64_t{layers} * latitudes;
    double flux_above = 0;
    for (int k = 0; k < layers; ++k) {
      double* at = sample + std::int64_t{k} * latitudes + latitude;
      const double east = at[of_east * section];
      const double north = at[of_north * section];
      const double value = at[of_scalar_value * section];
      // Round-off must not make a variance negative.
      at[of_scalar_squared * section] = ::fmax(at[of_scalar_squared * section] - value * value, 0.0);
      at[of_kinetic * section] = ::fmax(at[of_kinetic * section] - (east * east + north * north) / 2, 0.0);
      at[of_east_north * section] -= east * north;
      at[of_north_scalar * section] -= north * value;
      if (circle_over_gravity == nullptr) continue;
      const double flux = spans[k].fixed * standard_pressure * north + spans[k].share * at[of_mass_flux * section];
      at[of_mass_flux * section] = circle_over_gravity[latitude] * (flux_above + flux / 2);
      flux_above += flux;
    }
  }
};

/// The global mean of kinetic energy in each degree n = 1..T, as [all, divergent part][layer][n - 1].
template <class Real>
struct EnergySpectra {
  const WavenumberStart* wavenumbers;
  int wavenumber_count;
  int truncation;
  double radius;
  StateOrder order;
  SpectralStack<Real> state;
  double* spectra;

  KOKKOS_FUNCTION double power(int harmonic, int field) const {
    const double real = state.re(harmonic)[field];
    const double imaginary = state.im(harmonic)[field];
    return real * real + imaginary * imaginary;
  }

  KOKKOS_FUNCTION void operator()(int degree_index, int layer) const {
    const int n = degree_index + 1;
    double rotational = 0;
    double divergent = 0;
    for (int i = 0; i < wavenumber_count && wavenumbers[i].m <= n; ++i) {
      const int harmonic = wavenumbers[i].first + n - wavenumbers[i].m;
      const double copies = wavenumbers[i].m == 0 ? 1 : 2;
      rotational += copies * power(harmonic, order.vorticity + layer);
      divergent += copies * power(harmonic, order.divergence + layer);
    }
    // A field's mean square is half the sum of its power.
    const double factor = radius * radius / (4.0 * n * (n + 1));
    spectra[std::int64_t{layer} * truncation + degree_index] = factor * (rotational + divergent);
    spectra[std::int64_t{order.layers + layer} * truncation + degree_index] = factor * divergent;
  }
};

template <class T>
struct AddSample {
  const T* sample;
  double* sums;
  bool first;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { sums[i] = (first ? 0 : sums[i]) + sample[i]; }
};

template <class Real>
struct AddStep {
  const Real* values;  ///< Null counts the step.
  double share;
  double* sums;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { sums[i] += share * (values != nullptr ? values[i] : 1); }
};

template <class Real>
struct TakeStepMeans {
  double* sums;
  Real* means;
  int fields;
  std::int64_t points;

  KOKKOS_FUNCTION void operator()(std::int64_t point) const {
    double& steps = sums[fields * points + point];
    for (std::int64_t i = point; i < fields * points; i += points) {
      means[i] = static_cast<Real>(steps > 0 ? sums[i] / steps : 0);
      sums[i] = 0;
    }
    steps = 0;
  }
};

struct DivideSums {
  const double* sums;
  double samples;
  double* means;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { means[i] = sums[i] / samples; }
};

namespace {

Statistic zonal_mean_of(FieldInfo info, bool layered, int field) {
  info.attributes.push_back({"cell_methods", "longitude: mean time: mean"});
  return {std::move(info), Statistic::Kind::zonal, layered, field};
}

Statistic map_of(FieldInfo info, bool layered, int field) {
  info.name = "time_mean_" + info.name;
  info.attributes.push_back({"cell_methods", "time: mean"});
  return {std::move(info), Statistic::Kind::map, layered, field};
}

/// The zonal means in the order of Moment, and then the two spectra.
std::vector<Statistic> statistics_of_dynamics(bool shallow_water) {
  std::vector<Statistic> statistics;
  const auto zonal = [&](FieldInfo info) { statistics.push_back(zonal_mean_of(std::move(info), !shallow_water, -1)); };
  zonal({"u", "m s-1", "eastward wind", "eastward_wind"});
  zonal({"v", "m s-1", "northward wind", "northward_wind"});
  if (shallow_water) {
    zonal({"depth", "m", "depth of the fluid"});
    zonal({"eddy_depth_variance", "m2", "eddy variance of depth"});
  } else {
    zonal({"temperature", "K", "temperature", "air_temperature"});
    zonal({"eddy_temperature_variance", "K2", "eddy variance of temperature"});
  }
  zonal({"eddy_momentum_flux", "m2 s-2", "northward eddy flux of eastward momentum"});
  if (shallow_water) {
    zonal({"eddy_depth_flux", "m2 s-1", "northward eddy flux of depth"});
  } else {
    zonal({"eddy_heat_flux", "K m s-1", "northward eddy flux of temperature"});
  }
  zonal({"eddy_kinetic_energy", "m2 s-2", "eddy kinetic energy"});
  if (!shallow_water) {
    zonal({"mass_streamfunction", "kg s-1", "northward flow of mass above the level"});
    statistics.back().info.attributes = {{"cell_methods", "longitude: sum time: mean"}};
  }
  for (FieldInfo info : {FieldInfo{"kinetic_energy_spectrum", "m2 s-2", "kinetic energy in each degree"},
                         FieldInfo{"divergent_energy_spectrum", "m2 s-2", "divergent kinetic energy in each degree"}}) {
    info.attributes.push_back({"cell_methods", "area: mean time: mean"});
    statistics.push_back({std::move(info), Statistic::Kind::spectrum, !shallow_water, -1});
  }
  return statistics;
}

}  // namespace

/// Passes the numbers as arguments, since a copy from the host would read them only later.
struct StoreSampling {
  Kokkos::Array<double, std::tuple_size_v<Sampling::Stored>> values;
  double* target;
  KOKKOS_FUNCTION void operator()(std::int64_t i) const { target[i] = values[i]; }
};

template <class Real>
Climate<Real>::Climate(Stream& stream, const Config& config, const ModelRun<Real>& run, FieldSource<Real>& fields)
    : stream_(stream),
      run_(run),
      sphere_(run.space().tables.sphere),
      fields_(fields),
      sampling_(read_statistics(config), config.boolean("restart.allow_changes")),
      statistics_(statistics_of_dynamics(run.settings().shallow_water)),
      u_(fields.require("u")),
      v_(fields.require("v")),
      scalar_(fields.require(run.settings().shallow_water ? "depth" : "temperature")),
      surface_pressure_(run.settings().shallow_water ? absent : fields.require("surface_pressure")) {
  add_chosen_statistics(config);
  allocate_sums();
  upload_tables();
  const Communicator& comm = sphere_.layout().mesh.comm();
  if (comm.size() > 1) collectives_ = std::make_unique<DeviceCollectives>(comm);
}

template <class Real>
void Climate<Real>::add_chosen_statistics(const Config& config) {
  const auto add = [&](const std::string& name, Statistic (*kind)(FieldInfo, bool, int)) {
    const int field = fields_.require(name);
    const GridVariable<Real>& variable = fields_.variables()[field];
    Statistic statistic =
        kind({name, variable.units, variable.long_name, variable.standard_name}, variable.layered, field);
    if (variable.is_step_mean && std::ranges::count(stepwise_, field) == 0) stepwise_.push_back(field);
    const auto same = [&](const Statistic& other) { return other.info.name == statistic.info.name; };
    if (std::ranges::none_of(statistics_, same)) statistics_.push_back(std::move(statistic));
  };
  if (surface_pressure_ != absent) add("surface_pressure", zonal_mean_of);
  const std::vector<std::string> names = fields_.names();
  for (int field = 0; field < std::ssize(names) && !config.has("statistics.variables"); ++field) {
    if (fields_.is_offered(field) && fields_.variables()[field].by_default) add(names[field], zonal_mean_of);
  }
  using internal::chosen_variables;
  for (const std::string& name : chosen_variables(config, "statistics.variables", names)) add(name, zonal_mean_of);
  for (const std::string& name : chosen_variables(config, "statistics.maps", names)) add(name, map_of);
}

template <class Real>
void Climate<Real>::allocate_sums() {
  std::int64_t shared = 0;
  std::int64_t own = 0;
  for (Statistic& statistic : statistics_) {
    const bool map = statistic.kind == Statistic::Kind::map;
    const std::int64_t width = map ? std::ssize(sphere_.rows()) * sphere_.longitude_count()
                               : statistic.kind == Statistic::Kind::zonal ? sphere_.grid().latitudes()
                                                                          : sphere_.grid().truncation();
    statistic.size = width * (statistic.layered ? run_.settings().layers() : 1);
    std::int64_t& taken = map ? own : shared;
    statistic.first = std::exchange(taken, taken + statistic.size);
  }
  sample_ = zeros<double*>("millrace::atmosphere::sample", shared);
  sums_ = zeros<double*>("millrace::atmosphere::sums", shared);
  map_sums_ = zeros<double*>("millrace::atmosphere::map_sums", own);
  stored_sampling_ = zeros<double*>("millrace::atmosphere::sampling", std::tuple_size_v<Sampling::Stored>);
  if (stepwise_.empty()) return;
  const std::size_t rows = sphere_.rows().size();
  step_sums_ =
      zeros<double***>("millrace::atmosphere::step_sums", stepwise_.size() + 1, rows, sphere_.longitude_count());
  step_means_ = zeros<Real***>("millrace::atmosphere::step_means", stepwise_.size(), rows, sphere_.longitude_count());
}

template <class Real>
void Climate<Real>::upload_tables() {
  const Settings& settings = run_.settings();
  const GaussianGrid& grid = sphere_.grid();
  std::vector<int> row_of_latitude(grid.latitudes(), absent);
  for (int row = 0; row < std::ssize(sphere_.rows()); ++row) row_of_latitude[sphere_.rows()[row]] = row;
  row_of_latitude_ = to_device(stream_, "millrace::atmosphere::row_of_latitude", row_of_latitude);

  std::vector<WavenumberStart> starts;
  for (int index = 0; index < std::ssize(sphere_.harmonics()); ++index) {
    const Harmonic harmonic = sphere_.harmonics()[index];
    if (harmonic.n == harmonic.m) starts.push_back({harmonic.m, index});
  }
  wavenumber_starts_ = to_device(stream_, "millrace::atmosphere::wavenumber_starts", starts);

  spans_ = pressures_on_device(stream_, settings.levels.edges.spans());

  std::vector<double> circles = grid.sin_latitudes();
  for (double& value : circles)
    value = 2 * std::numbers::pi * settings.planet.radius * std::sqrt(1 - value * value) / settings.planet.gravity;
  circle_over_gravity_ = to_device(stream_, "millrace::atmosphere::circle_over_gravity", circles);
}

template <class Real>
DeviceView<double*> Climate<Real>::sums_of(const Statistic& statistic) const {
  return Kokkos::subview(statistic.kind == Statistic::Kind::map ? map_sums_ : sums_,
                         std::pair(statistic.first, statistic.first + statistic.size));
}

template <class Real>
void Climate<Real>::declare(CheckpointFields& checkpoint) const {
  checkpoint.optional().add_replicated(std::string(statistics_prefix) + "sampling.state", stored_sampling_);
  for (int i = 0; i < step_sums_.extent_int(0); ++i) {
    const std::string name = i < std::ssize(stepwise_) ? "sum." + fields_.variables()[stepwise_[i]].name : "steps";
    checkpoint.optional().add_grid(statistics_prefix + ("since_sample." + name),
                                   Kokkos::subview(step_sums_, i, Kokkos::ALL, Kokkos::ALL));
  }
  for (const Statistic& statistic : statistics_) {
    const std::string name = statistics_prefix + statistic.info.name;
    const DeviceView<double*> sums = sums_of(statistic);
    if (statistic.kind != Statistic::Kind::map) {
      checkpoint.optional().add_replicated(name, sums);
    } else if (statistic.layered) {
      checkpoint.optional().add_grid(name, DeviceView<double***>(sums.data(), run_.settings().layers(),
                                                                 sphere_.rows().size(), sphere_.longitude_count()));
    } else {
      checkpoint.optional().add_grid(
          name, DeviceView<double**>(sums.data(), sphere_.rows().size(), sphere_.longitude_count()));
    }
  }
}

template <class Real>
void Climate<Real>::resume(const Clock& clock) {
  Sampling::Stored stored{};
  std::ranges::copy(to_host(stream_, stored_sampling_), stored.begin());
  sampling_.resume(stored, clock);
  store_sampling();
}

template <class Real>
void Climate<Real>::store_sampling() {
  StoreSampling kernel{{}, stored_sampling_.data()};
  std::ranges::copy(sampling_.stored(), kernel.values.data());
  parallel_for("millrace::atmosphere::store_sampling", stream_, stored_sampling_.extent_int(0), kernel);
}

template <class Real>
void Climate<Real>::sample_if_due(const Clock& clock) {
  if (!sampling_.due(clock)) return;
  const Region region("millrace::atmosphere::statistics", stream_);
  take_sample();
  if (collectives_) collectives_->all_reduce(stream_, std::span(sample_.data(), sample_.size()), ReduceOp::sum);
  add_to_sums(sampling_.count(clock));
  store_sampling();
}

template <class Real>
void Climate<Real>::add_part(const Clock& clock, double share) {
  if (!sampling_.has_begun(clock)) return;
  const auto points = static_cast<std::int64_t>(step_sums_.extent(1) * step_sums_.extent(2));
  for (int i = 0; i < step_sums_.extent_int(0); ++i) {
    const Real* values = i < std::ssize(stepwise_) ? fields_.variables()[stepwise_[i]].step_mean : nullptr;
    parallel_for("millrace::atmosphere::add_step", stream_, points,
                 AddStep<Real>{values, share, step_sums_.data() + i * points});
  }
}

template <class Real>
const Real* Climate<Real>::sampled(int field) const {
  if (field == absent) return nullptr;
  const auto place = std::ranges::find(stepwise_, field);
  if (place == stepwise_.end()) return fields_.storage(field).data();
  return step_means_.data() + (place - stepwise_.begin()) * step_means_.extent(1) * step_means_.extent(2);
}

template <class Real>
void Climate<Real>::take_sample() {
  if (!stepwise_.empty()) {
    const auto points = static_cast<std::int64_t>(step_means_.extent(1) * step_means_.extent(2));
    parallel_for("millrace::atmosphere::step_means", stream_, points,
                 TakeStepMeans<Real>{step_sums_.data(), step_means_.data(), step_means_.extent_int(0), points});
  }
  for (const int field : {u_, v_, scalar_}) fields_.refresh(field);
  for (const Statistic& statistic : statistics_) {
    if (statistic.field >= 0 && std::ranges::count(stepwise_, statistic.field) == 0) fields_.refresh(statistic.field);
  }
  const char* label = "millrace::atmosphere::zonal_sums";
  const auto points = static_cast<double>(fields_.storage(u_).size());
  const Region region(label, stream_, Work::flops<double>(16 * points, 3 * points * sizeof(Real)));
  const Settings& settings = run_.settings();
  const GridShare grid{row_of_latitude_.data(), sphere_.grid().latitudes(), static_cast<int>(sphere_.rows().size()),
                       sphere_.longitude_count(), 1.0 / sphere_.grid().longitudes()};
  parallel_for(label, stream_, settings.layers(), grid.latitudes,
               ZonalMoments<Real>{grid, settings.layers(), sampled(u_), sampled(v_), sampled(scalar_),
                                  sampled(surface_pressure_), settings.shallow_water, sample_.data()});
  for (const Statistic& statistic : statistics_) {
    if (statistic.kind != Statistic::Kind::zonal || statistic.field < 0) continue;
    parallel_for(label, stream_, fields_.layers(statistic.field), grid.latitudes,
                 ZonalMean<Real>{grid, sampled(statistic.field), sample_.data() + statistic.first});
  }
  const std::int64_t first = std::ranges::find(statistics_, Statistic::Kind::spectrum, &Statistic::kind)->first;
  parallel_for(
      "millrace::atmosphere::energy_spectra", stream_, settings.truncation, settings.layers(),
      EnergySpectra<Real>{wavenumber_starts_.data(), wavenumber_starts_.extent_int(0), settings.truncation,
                          settings.planet.radius, run_.space().order, as_stack(run_.state()), sample_.data() + first});
}

template <class Real>
void Climate<Real>::add_to_sums(bool first) {
  const char* label = "millrace::atmosphere::add_to_sums";
  const auto values = static_cast<double>(sums_.size() + map_sums_.size());
  const Region region(label, stream_, Work::flops<double>(values, values * (2 * sizeof(double) + sizeof(Real))));
  const int latitudes = sphere_.grid().latitudes();
  parallel_for(label, stream_, latitudes,
               EddyParts{run_.settings().layers(), latitudes, spans_.data(),
                         surface_pressure_ == absent ? nullptr : circle_over_gravity_.data(), sample_.data()});
  parallel_for(label, stream_, static_cast<std::int64_t>(sums_.size()),
               AddSample<double>{sample_.data(), sums_.data(), first});
  for (const Statistic& statistic : statistics_) {
    if (statistic.kind != Statistic::Kind::map) continue;
    parallel_for(label, stream_, statistic.size,
                 AddSample<Real>{sampled(statistic.field), sums_of(statistic).data(), first});
  }
}

template <class Real>
void Climate<Real>::write_mean(const Statistic& statistic, double* target) const {
  parallel_for("millrace::atmosphere::means", stream_, statistic.size,
               DivideSums{sums_of(statistic).data(), std::max(sampling_.samples(), 1.0), target});
}

template class Climate<float>;
template class Climate<double>;

}  // namespace millrace::atmosphere::detail
