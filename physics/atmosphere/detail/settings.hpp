#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/config/config.hpp"
#include "physics/atmosphere/input/orography_file.hpp"
#include "physics/atmosphere/tracers/settings.hpp"

// SI units throughout. docs/atmosphere.md has the equations.

namespace millrace::atmosphere::detail {

inline constexpr double seconds_per_day = 86400;

/// The state holds ln(surface pressure / this), which keeps more digits in single precision than ln(Pa) would.
inline constexpr double standard_pressure = 1e5;

struct Planet {
  double radius;
  double rotation_rate;
  double gravity;
  double gas_constant;
  double kappa;
  double surface_pressure = standard_pressure;

  double heat_capacity() const { return gas_constant / kappa; }
};

enum class FilterKind { exponential, hyperdiffusion, none };

struct Filter {
  FilterKind kind;
  double tau;
  double order;
  double cutoff;

  /// What one step multiplies the harmonics of that degree by.
  double factor(int degree, int truncation, double dt) const;
};

struct LeapfrogSettings {
  double implicit_weight;
  double robert_asselin;
};

/// Drag is the friction of Held and Suarez without their heating.
enum class ForcingKind { none, drag, held_suarez };

enum class InitialState { rest, baroclinic_wave, galewsky, williamson2, williamson5, file };

struct Settings {
  bool shallow_water;
  int truncation;
  int longitudes;
  std::vector<double> sigma_interfaces;  ///< {0, 1} for shallow water
  Planet planet;
  std::vector<double> reference;  ///< temperature of each layer, or the geopotential of shallow water
  double dt;
  std::optional<LeapfrogSettings> leapfrog;  ///< SIL3 without
  Filter filter;
  ForcingKind forcing;
  bool users_forcings;  ///< Set by the model run, since no key says so.
  std::vector<TracerSettings> tracers;
  bool fix_mass;
  bool fix_energy;
  InitialState initial_state;
  std::filesystem::path initial_file;
  std::int64_t initial_record;
  std::optional<OrographySettings> orography;
  double noise;
  std::uint64_t seed;

  int layers() const { return static_cast<int>(sigma_interfaces.size()) - 1; }
  int non_negative_tracers() const;
};

/// In kg/m2: the column of air under standard_pressure, or of water with the geopotential 1 m2/s2.
double column_mass_unit(const Settings& settings);

/// The keys that have an effect on it, but for forcing.kind.
std::vector<std::string> keys_of_forcing(ForcingKind kind);

void describe_keys(Schema& schema);
/// Fills in the defaults that depend on other keys or on the initial file, and rejects what does not fit together.
/// Collective.
void resolve_keys(Config& config, const Communicator& comm);

// These need the keys that they read to be resolved.
Settings read_settings(const Config& config);
Planet read_planet(const Config& config);
ForcingKind read_forcing_kind(const Config& config);
std::vector<double> read_sigma_interfaces(const Config& config);

}  // namespace millrace::atmosphere::detail
