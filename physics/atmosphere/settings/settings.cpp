#include "physics/atmosphere/settings/settings.hpp"

#include <algorithm>

#include "core/results/schedule.hpp"
#include "core/sphere/gaussian_grid.hpp"
#include "physics/atmosphere/settings/step_division.hpp"

namespace millrace::atmosphere::detail {

void Planet::describe(Schema& s) {
  s.bind("planet.radius", radius, "radius").unit("m").positive();
  s.bind("planet.rotation_rate", rotation_rate, "angular velocity").unit("1/s");
  s.bind("planet.gravity", gravity, "acceleration of gravity").unit("m/s2").positive();
  s.bind("planet.gas_constant", gas_constant, "gas constant of the air").unit("J/(kg K)").positive();
  s.bind("planet.kappa", kappa, "gas constant over heat capacity at constant pressure").range(0, 1).positive();
  s.bind("planet.surface_pressure", surface_pressure, "at height 0, in a start from rest or the baroclinic wave")
      .unit("Pa")
      .range(1e-3, 1e9);
  s.bind("planet.vapour_gas_constant", vapour_gas_constant, "gas constant of water vapour")
      .unit("J/(kg K)")
      .positive()
      .without_default()
      .default_note("461; 461.5 with frierson");
  s.bind("planet.vapour_heat_capacity", vapour_heat_capacity, "its heat capacity, for moisture.kind=virtual")
      .unit("J/(kg K)")
      .positive()
      .without_default()
      .default_note("1859");
}

void StartSettings::describe(Schema& s) {
  s.bind("initial.state", state, {"rest", "baroclinic_wave", "galewsky", "williamson2", "williamson5", "file"},
         "the start")
      .without_default()
      .default_note("file if initial.file is given, else rest, or galewsky for shallow water");
  s.bind("initial.file", file, "a checkpoint or output of any resolution, or reanalysis on pressure levels")
      .read_at_start();
  s.bind("initial.record", record, "which of its times: 0 is the first and -1 the last")
      .default_note("the last of Millrace's own output, else the first");
  s.bind("initial.member", member, "which member of an ensemble to take from it")
      .range(0, 1e5)
      .default_note("each member its own if the file has as many, else the first");
  s.texts("initial.fresh_fields", {}, "forcings' surface fields that start anew, although it has them");
  s.bind("initial.noise", noise, "RMS of the seeded noise of a start from rest, in temperature or depth")
      .unit("K or m")
      .at_least(0);
  s.bind("initial.temperature", temperature, "of a start from rest")
      .unit("K")
      .positive()
      .default_note("the reference temperature; 264 with frierson");
  s.real("initial.humidity", std::nullopt, "everywhere, unless initial.file has its own")
      .unit("kg/kg")
      .range(0, 0.1)
      .default_note("0; 2e-6 with frierson");
}

void OrographySettings::describe(Schema& s) {
  s.bind("orography.file", file, "netCDF: the ground's height or geopotential on a latitude-longitude grid");
  s.bind("orography.variable", variable, "the variable that holds it")
      .without_default()
      .default_note("found by its name");
  s.bind("orography.units", units, {"m", "km", "geopotential"}, "its units")
      .without_default()
      .default_note("the file's");
  s.bind("orography.fill", fill, "stands in for its missing values, in its units").default_note("none may miss");
  s.bind("orography.flatten_seas", flatten_seas, "raise what is below sea level to sea level")
      .default_note("if most of the map is deep sea");
  s.bind("orography.smoothing", smoothing, "powers of ten by which the ground's smallest scale is damped")
      .range(0, 100);
}

double OrographySettings::factor(int degree, int truncation) const {
  const double scale = degree * (degree + 1.0) / (truncation * (truncation + 1.0));
  return std::pow(10.0, -smoothing * scale * scale);
}

void Filter::describe(Schema& s) {
  s.bind("filter.kind", kind, {"exponential", "hyperdiffusion", "implicit", "none"}, "damping of small scales")
      .default_note("exponential; implicit with frierson");
  s.bind_duration("filter.tau", tau, "e-folding time of the smallest scale")
      .positive()
      .without_default()
      .default_note("75 s; 60 s with Held-Suarez; 4 h x 42 / truncation for hyperdiffusion; 0.1 days for implicit");
  s.bind("filter.order", order, "sharpness; for hyperdiffusion and implicit, the power of the Laplacian")
      .positive()
      .without_default()
      .default_note("18; 1.5 with Held-Suarez; 2 for hyperdiffusion; 4 for implicit");
  s.bind("filter.cutoff", cutoff, "fraction of the degrees that the exponential filter leaves alone")
      .range(0, 0.999)
      .without_default()
      .default_note("0; 0.8 with Held-Suarez");
}

double Filter::factor(int degree, int truncation, double dt, bool leapfrog) const {
  if (kind == FilterKind::implicit) {
    const double scale = degree * (degree + 1.0) / (truncation * (truncation + 1.0));
    return 1 / (1 + (leapfrog ? 2 : 1) * dt / tau * std::pow(scale, order));
  }
  const double top = truncation + 1.0;
  double strength = 0;
  if (kind == FilterKind::hyperdiffusion) {
    strength = std::pow(degree * (degree + 1.0) / (top * (top + 1)), order);
  } else if (kind == FilterKind::exponential && degree / top > cutoff) {
    strength = std::pow((degree / top - cutoff) / (1 - cutoff), 2 * order);
  }
  return std::exp(-dt / tau * strength);
}

void ForcingSettings::describe(Schema& s) {
  s.bind("forcing.kind", kind, {"none", "drag", "held_suarez", "frierson"},
         "held_suarez heats and slows the air, drag only slows it, and frierson is the moist climate model")
      .default_note("that of the run that wrote initial.file; drag from reanalysis; else none");
  s.bind("forcing.p0", p0, "reference pressure").unit("Pa").positive().default_note("planet.surface_pressure");
  s.bind("forcing.sigma_b", sigma_b, "top of the boundary layer").range(0, 0.999);
  s.bind("forcing.k_f", k_f, "friction rate at the surface").unit("1/s").at_least(0);
  s.bind("forcing.k_a", k_a, "relaxation rate of the free atmosphere").unit("1/s").at_least(0);
  s.bind("forcing.k_s", k_s, "relaxation rate at the tropical surface").unit("1/s").at_least(0);
  s.bind("forcing.t_min", t_min, "equilibrium temperature of the stratosphere").unit("K").positive();
  s.bind("forcing.t_max", t_max, "equilibrium temperature at the equator's surface").unit("K").positive();
  s.bind("forcing.delta_t_y", delta_t_y, "equilibrium contrast from equator to pole").unit("K");
  s.bind("forcing.delta_theta_z", delta_theta_z, "equilibrium static stability").unit("K");
}

std::vector<std::string> keys_of_forcing(ForcingKind kind) {
  if (kind == ForcingKind::none || kind == ForcingKind::frierson) return {};
  if (kind == ForcingKind::drag) return {"forcing.sigma_b", "forcing.k_f"};
  return {"forcing.p0",    "forcing.sigma_b", "forcing.k_f",       "forcing.k_a",          "forcing.k_s",
          "forcing.t_min", "forcing.t_max",   "forcing.delta_t_y", "forcing.delta_theta_z"};
}

void Settings::describe(Schema& s) {
  using std::nullopt;
  s.choice("equations", "primitive", {"primitive", "shallow_water"}, "the equations to solve");
  s.bind("grid.truncation", truncation, "highest spherical-harmonic degree").range(10, GaussianGrid::max_truncation);
  s.bind("grid.longitudes", longitudes, "points on a latitude; there are half as many latitudes")
      .range(24, 4 * GaussianGrid::max_truncation)
      .without_default()
      .default_note("the fewest that do not alias");
  s.integer("grid.levels", nullopt, "number of even sigma layers").range(1, SigmaLayers::max_layers).default_note("20");
  s.reals("grid.sigma_interfaces", nullopt, "edges of uneven layers, rising from 0 (top) to 1").range(0, 1);
  s.alternatives("grid.levels", "grid.sigma_interfaces");
  describe_hybrid_levels(s);
  s.integers("parallel.mesh", nullopt, "ranks as [horizontal, vertical]")
      .at_least(1)
      .per_job()
      .default_note("automatic");
  s.choice("transform.method", "auto", {"auto", "staged", "tiled"},
           "staged uses library products and FFTs; tiled runs a GPU's kernels on a processor too")
      .per_job();

  planet.describe(s);
  initial.describe(s);
  s.duration(chosen_step_key, nullopt, "while time.dt has this value, strong winds divide the steps; 0 for never")
      .at_least(0)
      .default_note("time.dt, unless you give that");
  s.text("time.start", internal::default_start, "date of the initial state, such as 2021-07-15T12:00")
      .default_note("that of initial.file, else 2000-01-01");
  s.choice("time.calendar", "proleptic_gregorian", {"proleptic_gregorian", "noleap", "360_day"},
           "of dates, months and years")
      .default_note("that of initial.file; 360_day with frierson; else proleptic_gregorian");
  orography.describe(s);

  s.choice("dynamics.integrator", "sil3", {"sil3", "leapfrog"}, "semi-implicit time scheme")
      .default_note("sil3; unless grid.hybrid_a is given, leapfrog with frierson, or held_suarez without time.dt");
  s.reals("dynamics.reference_temperature", nullopt,
          "linearisation state of the implicit terms; a number or one per layer")
      .unit("K")
      .positive()
      .default_note("288; 300 with frierson; or the initial state's own");
  s.reals("dynamics.reference_geopotential", nullopt, "the same for shallow water: gravity times a depth")
      .unit("m2/s2")
      .positive()
      .default_note("the initial state's own");
  s.bind("dynamics.implicit_weight", implicit_weight, "leapfrog: weight of the new time in the implicit terms")
      .range(0.5, 1)
      .default_note("0.5; 0.6 with grid.hybrid_a and either orography.file or initial.file");
  s.bind("dynamics.robert_asselin", robert_asselin, "leapfrog: strength of the time filter")
      .range(0, 0.5)
      .default_note("0.05; 0.03 with frierson");

  filter.describe(s);
  forcing.describe(s);
  s.bind("moisture.kind", moisture, {"none", "passive", "virtual"},
         "whether there is specific_humidity, and whether it makes the air lighter")
      .default_note("that of the run that wrote initial.file; passive with frierson; else none");
  s.choice("moisture.transport", std::nullopt, {"monotone", "spectral"}, "of humidity, and by default of tracers")
      .default_note("monotone with humidity, else spectral");
  nudging.describe(s);

  // A new run gets true from AtmosphereKeys::resolve; a checkpoint that lacks the key ran without the fixer.
  s.bind("fixer.mass", fix_mass, "restore the mass of the air after each step").default_note("true");
  s.bind("fixer.energy", fix_energy, "restore total energy after each step, but for what forcings add or remove")
      .default_note("false; true with frierson");
}

int Settings::non_negative_tracers() const {
  return static_cast<int>(std::ranges::count_if(tracers, &TracerSettings::is_clipped));
}

int Settings::spectral_tracers() const {
  return static_cast<int>(std::ranges::count(tracers, Transport::spectral, &TracerSettings::transport));
}

int Settings::humidity() const {
  const auto found = std::ranges::find_if(tracers, &TracerSettings::is_humidity);
  return found == tracers.end() ? -1 : static_cast<int>(found - tracers.begin());
}

double column_mass_unit(const Settings& settings) {
  constexpr double water_density = 1000;
  return (settings.shallow_water ? water_density : standard_pressure) / settings.planet.gravity;
}

std::vector<double> read_sigma_interfaces(const Config& config) {
  if (config.text("equations") == "shallow_water") return {0, 1};
  return read_vertical_grid(config).sigma_interfaces();
}

Settings read_settings(const Config& config) {
  auto settings = config.read<Settings>();
  settings.shallow_water = config.text("equations") == "shallow_water";
  if (settings.shallow_water) settings.fix_mass = false;  // Its flux form loses none.
  settings.leapfrog = config.text("dynamics.integrator") == "leapfrog";
  settings.levels = settings.shallow_water ? VerticalGrid{{{0, 0}, {0, 1}}} : read_vertical_grid(config);
  settings.sigma_interfaces = settings.levels.sigma_interfaces();
  settings.reference =
      config.reals(settings.shallow_water ? "dynamics.reference_geopotential" : "dynamics.reference_temperature");
  settings.reference.resize(settings.layers(), double{settings.reference.front()});
  settings.dt = config.duration("time.dt");
  settings.seed = static_cast<std::uint64_t>(config.integer("seed"));
  settings.tracers = read_tracers(config);
  if (settings.has_physics()) settings.physics = read_physics(config);
  settings.dates = internal::read_dates(config).value_or(RunDates{});
  return settings;
}

}  // namespace millrace::atmosphere::detail
