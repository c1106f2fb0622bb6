#include <optional>

#include "core/sphere/gaussian_grid.hpp"
#include "physics/atmosphere/detail/settings.hpp"
#include "physics/atmosphere/detail/sigma_layers.hpp"
#include "physics/atmosphere/input/calendar.hpp"

namespace millrace::atmosphere::detail {
namespace {

using std::nullopt;

void describe_grid(Schema& s) {
  s.choice("equations", "primitive", {"primitive", "shallow_water"}, "the equations to solve");
  s.integer("grid.truncation", 42, "highest spherical-harmonic degree").range(10, GaussianGrid::max_truncation);
  s.integer("grid.longitudes", nullopt, "points on a latitude; there are half as many latitudes")
      .range(24, 4 * GaussianGrid::max_truncation)
      .default_note("the fewest that do not alias");
  s.integer("grid.levels", nullopt, "number of even sigma layers").range(1, SigmaLayers::max_layers).default_note("20");
  s.reals("grid.sigma_interfaces", nullopt, "edges of uneven layers, rising from 0 (top) to 1").range(0, 1);
  s.alternatives("grid.levels", "grid.sigma_interfaces");
  s.integers("parallel.mesh", nullopt, "ranks as [horizontal, vertical]")
      .at_least(1)
      .per_job()
      .default_note("automatic");
  s.choice("transform.method", "auto", {"auto", "staged", "tiled"},
           "staged uses library products and FFTs; tiled runs a GPU's kernels on a processor too")
      .per_job();
}

void describe_planet(Schema& s) {
  s.real("planet.radius", 6.37122e6, "radius").unit("m").positive();
  s.real("planet.rotation_rate", 7.292e-5, "angular velocity").unit("1/s");
  s.real("planet.gravity", 9.80616, "acceleration of gravity").unit("m/s2").positive();
  s.real("planet.gas_constant", 1004.0 * 2 / 7, "gas constant of the air").unit("J/(kg K)").positive();
  s.real("planet.kappa", 2.0 / 7, "gas constant over heat capacity at constant pressure").range(0, 1).positive();
  s.real("planet.surface_pressure", standard_pressure, "at height 0, in a start from rest or the baroclinic wave")
      .unit("Pa")
      .range(1e-3, 1e9);
}

void describe_date(Schema& s) {
  s.text("time.start", default_start, "date of the initial state, such as 2021-07-15T12:00")
      .default_note("that of initial.file, else 2000-01-01");
  s.choice("time.calendar", "proleptic_gregorian", {"proleptic_gregorian", "noleap", "360_day"},
           "of the output's dates")
      .default_note("that of initial.file, else proleptic_gregorian");
}

void describe_start(Schema& s) {
  s.choice("initial.state", nullopt, {"rest", "baroclinic_wave", "galewsky", "williamson2", "williamson5", "file"},
           "the start")
      .default_note("file if initial.file is given, else rest, or galewsky for shallow water");
  s.path("initial.file", nullopt, "a checkpoint or output of any resolution, or reanalysis on pressure levels")
      .read_at_start();
  s.integer("initial.record", 0, "which of its times: 0 is the first and -1 the last")
      .default_note("the last of Millrace's own output, else the first");
  s.integer("initial.member", nullopt, "which member of an ensemble to take from it")
      .range(0, 1e5)
      .default_note("each member its own if the file has as many, else the first");
  s.texts("initial.fresh_fields", {}, "forcings' surface fields that start anew, although it has them");
  s.real("initial.noise", 0.1, "RMS of the seeded noise of a start from rest, in temperature or depth")
      .unit("K or m")
      .at_least(0);
}

void describe_dynamics(Schema& s) {
  s.choice("dynamics.integrator", "sil3", {"sil3", "leapfrog"}, "semi-implicit time scheme");
  s.reals("dynamics.reference_temperature", nullopt,
          "linearisation state of the implicit terms; a number or one per layer")
      .unit("K")
      .positive()
      .default_note("288, or the initial state's own");
  s.reals("dynamics.reference_geopotential", nullopt, "the same for shallow water: gravity times a depth")
      .unit("m2/s2")
      .positive()
      .default_note("the initial state's own");
  s.real("dynamics.implicit_weight", 0.5, "leapfrog: weight of the new time in the implicit terms").range(0.5, 1);
  s.real("dynamics.robert_asselin", 0.05, "leapfrog: strength of the time filter").range(0, 0.5);

  s.choice("filter.kind", "exponential", {"exponential", "hyperdiffusion", "none"}, "damping of small scales");
  s.duration("filter.tau", nullopt, "e-folding time of the smallest scale")
      .positive()
      .default_note("75 s; 60 s with Held-Suarez; 4 h x 42 / truncation for hyperdiffusion");
  s.real("filter.order", nullopt, "sharpness; for hyperdiffusion, the power of the Laplacian")
      .positive()
      .default_note("18; 1.5 with Held-Suarez; 2 for hyperdiffusion");
  s.real("filter.cutoff", nullopt, "fraction of the degrees that the exponential filter leaves alone")
      .range(0, 0.999)
      .default_note("0; 0.8 with Held-Suarez");
}

void describe_forcing(Schema& s) {
  s.choice("forcing.kind", "none", {"none", "drag", "held_suarez"}, "heating and friction; drag is the friction alone")
      .default_note("that of the run that wrote initial.file; drag from reanalysis; else none");
  s.real("forcing.p0", 1e5, "reference pressure").unit("Pa").positive().default_note("planet.surface_pressure");
  s.real("forcing.sigma_b", 0.7, "top of the boundary layer").range(0, 0.999);
  s.real("forcing.k_f", 1 / seconds_per_day, "friction rate at the surface").unit("1/s").at_least(0);
  s.real("forcing.k_a", 1 / (40 * seconds_per_day), "relaxation rate of the free atmosphere").unit("1/s").at_least(0);
  s.real("forcing.k_s", 1 / (4 * seconds_per_day), "relaxation rate at the tropical surface").unit("1/s").at_least(0);
  s.real("forcing.t_min", 200, "equilibrium temperature of the stratosphere").unit("K").positive();
  s.real("forcing.t_max", 315, "equilibrium temperature at the equator's surface").unit("K").positive();
  s.real("forcing.delta_t_y", 60, "equilibrium contrast from equator to pole").unit("K");
  s.real("forcing.delta_theta_z", 10, "equilibrium static stability").unit("K");
}

void describe_fixers(Schema& s) {
  // A new run gets true from resolve_keys; a checkpoint that lacks the key ran without the fixer.
  s.boolean("fixer.mass", false, "restore the mass of the air after each step").default_note("true");
  s.boolean("fixer.energy", false, "restore total energy after each step, but for what forcings add or remove");
}

}  // namespace

void describe_keys(Schema& schema) {
  describe_grid(schema);
  describe_planet(schema);
  describe_start(schema);
  describe_date(schema);
  describe_orography_keys(schema);
  describe_dynamics(schema);
  describe_forcing(schema);
  describe_fixers(schema);
  describe_tracers(schema);
}

}  // namespace millrace::atmosphere::detail
