#pragma once

#include <memory>
#include <string>
#include <vector>

#include "physics/potential/md/files.hpp"
#include "physics/potential/md/probe.hpp"
#include "physics/potential/measure/lag_sums.hpp"

namespace millrace::potential::detail::md {

/// GPUMD's unit of time, sqrt(amu Å²/eV), in fs.
inline const double natural_time = std::sqrt(kinetic_unit);
/// One eV/(fs Å K), in W/(m K).
inline constexpr double conductivity_unit = 1.602176634e6;

/// Files with the number of a step of their stage between those two texts.
struct NumberedFiles {
  std::string before, after;

  [[nodiscard]] std::string name(std::int64_t step) const { return before + std::to_string(step) + after; }
};

/// What a measurement works with.
struct Scene {
  const Context& context;
  const Settings& settings;
  const System& system;
  /// From the first stage on, and the files on rank 0 alone.
  Probe* probe = nullptr;
  Files* files = nullptr;
  std::vector<FurtherFile> further{};
  std::vector<Summary::Row> results{};

  [[nodiscard]] const Stage& stage() const { return settings.course.stage_at(probe->place()); }
  [[nodiscard]] bool is_root() const { return files != nullptr; }
  /// That of the thermostat in this stage, or in the one that its motion comes from.
  [[nodiscard]] std::optional<double> set_temperature() const;

  /// Among the Files.
  [[nodiscard]] int index_of(const std::filesystem::path& name) const;
  /// Only rank 0's text counts.
  void append(const std::filesystem::path& name, std::string text) const;
  /// Collective. One of the NumberedFiles, on rank 0.
  [[nodiscard]] ResultFile numbered_file(const std::string& name) const;
  /// Prints a result, and keeps it for output.results and the summary. Without an error, it is exact.
  void report(const std::string& name, double value, std::optional<double> error, const char* unit);
};

/// What one statement does in the stages that have it. Its constructor reads the statement, and changes no file. All
/// else is collective.
class Measurement {
 public:
  /// The scene and the statement must outlive it.
  Measurement(Scene& scene, const Statement& statement) : scene_(scene), statement_(statement) {}
  Measurement(const Measurement&) = delete;
  Measurement& operator=(const Measurement&) = delete;
  virtual ~Measurement() = default;

  /// Refuses a stage in which it would be wrong. The statement is that stage's own.
  virtual void check(const Stage& /*stage*/, const Statement& /*statement*/) const {}
  /// The steps after which it has done everything once.
  [[nodiscard]] virtual double period() const { return static_cast<double>(interval); }
  /// Declares what checkpoints hold besides `numbers`, with names that no other has.
  virtual void declare(State& /*state*/, const std::string& /*name*/) {}

  /// With zeros in `numbers`, or else with all that a checkpoint had.
  virtual void begin(bool /*afresh*/) {}
  /// After every `interval` steps of the stage, which `step` counts.
  virtual void sample(std::int64_t step) = 0;
  /// Precedes each checkpoint, in whatever stage.
  virtual void save() {}
  /// Waits for what is on its way to a file.
  virtual void flush() {}
  virtual void end() {}

  std::int64_t interval = 1;
  ForceNeeds needs;
  std::vector<FurtherFile> files;
  std::vector<NumberedFiles> numbered;
  bool writes_frames = false;  ///< Then other keywords may add frames to its files in other stages.
  std::size_t number_count = 0;
  double history_bytes = 0;   ///< On this rank's device, and again for checkpoints.
  std::span<double> numbers;  ///< Equal on all ranks.

 protected:
  void read_interval(std::size_t index) { interval = statement_.whole(index, "an interval", 1, internal::max_steps); }
  [[nodiscard]] std::int64_t read_lags(std::size_t index) const {
    return statement_.whole(index, "the number of lags", 1, 1e7);
  }
  /// Between two samples, in fs.
  [[nodiscard]] double spacing() const { return static_cast<double>(interval) * scene_.stage().method.dt; }
  void require_volume() const;
  /// For check(): time must pass, and a stage too short for the lags gets a notice.
  void check_lags(const Stage& stage, const Statement& statement, std::int64_t lags) const;

  Scene& scene_;                // NOLINT(*-non-private-member-variables-in-classes)
  const Statement& statement_;  // NOLINT(*-non-private-member-variables-in-classes)
};

/// One line of numbers with so many significant digits.
std::string row_of(std::span<const double> values, int digits = 7);
/// A line of thermo.out.
std::string gpumd_thermo_row(const Scene& scene, const Thermo& thermo);

// Each knows some of the keywords, and returns null for the others.
std::unique_ptr<Measurement> make_dump(Scene& scene, const Statement& statement);
std::unique_ptr<Measurement> make_table(Scene& scene, const Statement& statement);
std::unique_ptr<Measurement> make_transport(Scene& scene, const Statement& statement);
std::unique_ptr<Measurement> make_atom_correlation(Scene& scene, const Statement& statement);
std::unique_ptr<Measurement> make_static(Scene& scene, const Statement& statement);
std::unique_ptr<Measurement> make_phonons(Scene& scene, const Statement& statement);

}  // namespace millrace::potential::detail::md
