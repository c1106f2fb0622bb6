#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/config/config.hpp"
#include "physics/potential/md/stage.hpp"

namespace millrace::potential::detail::md {

/// The keys of the run's files. Checkpoints keep something of each, in this order.
inline constexpr std::array output_keys = {"output.trajectory", "output.thermo",      "output.msd",
                                           "output.uncertain",  "output.rdf",         "output.structure",
                                           "output.results",    "output.heat_current"};
enum OutputFile : std::uint8_t {
  trajectory_file,
  thermo_file,
  msd_file,
  uncertain_file,
  rdf_file,
  structure_file,
  results_file,
  heat_file
};

/// What a frame holds besides the positions.
struct FrameStyle {
  bool velocities = true, forces = true, masses = false;
  bool unwrapped = false;
  bool exact = true;  ///< Otherwise single precision, or eight decimals.
};

/// What a run starts from.
struct StartKeys {
  std::vector<std::filesystem::path> models;
  std::filesystem::path structure;
  std::optional<std::int64_t> frame;
  std::vector<std::int64_t> replicate = {1, 1, 1};
  bool copy_velocities = false, fixed_follow_cell = false;
  bool keep_velocities = false, fresh_seed = false;
  std::optional<double> initial_temperature;
  std::string dftd3;
  std::filesystem::path dftd3_tables, kpoints;

  void describe(Schema& s);
};

/// In Å.
struct LimitKeys {
  double skin = 1, longest_move = 1;
  std::optional<double> closest;

  void describe(Schema& s);
};

struct OutputKeys {
  std::array<std::filesystem::path, output_keys.size()> files;
  FrameStyle style;  ///< Of the trajectory, without `masses` and `exact`.
  std::string precision;
  internal::Cadence frames, rows, analysis, committee{.every_steps = 10}, checkpoints;
  std::optional<double> analysis_start;
  double rdf_radius = 8, spread_threshold = 0.2;
  int rdf_bins = 160;

  void describe(Schema& s);
  [[nodiscard]] bool wants(OutputFile which) const { return !files.at(which).empty(); }
};

struct Settings {
  static void describe(Schema& schema);
  /// Rejects combinations that make no sense, as far as that needs neither model nor structure.
  explicit Settings(const Config& config);

  [[nodiscard]] bool has_committee() const { return start.models.size() > 1; }
  /// Whether any stage has that keyword.
  [[nodiscard]] bool uses(std::string_view keyword) const;

  StartKeys start;
  Course course;
  LimitKeys limits;
  OutputKeys output;
  bool double_precision;
};

/// Rejects the changed keys of methods that no stage uses. `has_velocities` is of the start.
void reject_idle_keys(const Config& config, const Settings& settings, bool has_velocities);

}  // namespace millrace::potential::detail::md
