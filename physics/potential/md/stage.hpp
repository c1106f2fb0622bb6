#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/results/schedule.hpp"
#include "physics/potential/md/keywords.hpp"
#include "physics/potential/md/method.hpp"
#include "physics/potential/structures/deck.hpp"

namespace millrace::potential::detail::md {

inline constexpr const char* cell_is_fixed = "the cell is fixed; set ensemble=npt, or minimize.cell in a minimisation";

/// The order of users' tensors, and where a Method has each.
inline constexpr std::array voigt_names{"xx", "yy", "zz", "yz", "xz", "xy"};
inline constexpr std::array voigt_places{0, 1, 2, 4, 5, 3};

/// At most one of the two is set.
struct Length {
  std::optional<std::int64_t> steps;
  std::optional<double> duration;  ///< fs

  [[nodiscard]] bool is_set() const { return steps || duration; }
};

struct Stage {
  std::string name{};  ///< Empty in a run without tables of stages.
  std::string ensemble{};
  std::string cell_key{};  ///< The key that lets the cell change, for messages.
  Method method{};         ///< Without what depends on the atoms or on the stage's place in the run.
  Length length{};
  std::optional<double> initial_temperature{};
  /// Of the keywords. One named `heat` has the groups of the source and the sink.
  std::vector<Statement> statements{};
  /// Lengthenings in Å and shears, in the order of voigt_names.
  std::vector<std::array<double, 6>> box_changes{};

  /// Null if it has none.
  [[nodiscard]] const Statement* statement(std::string_view keyword) const;
  [[nodiscard]] bool is_empty() const { return length.steps == 0 || length.duration == 0.0; }
  /// The key that sets something for this stage alone, such as stages.NAME.time.dt.
  [[nodiscard]] std::string own_key(const char* key) const { return name.empty() ? key : "stages." + name + "." + key; }
};

/// Where a run stands. Times are in fs. A stage that has ended stays the current one until the next step, so that a
/// restart can lengthen it.
struct Place {
  std::int64_t step = 0;
  std::int64_t stage = 0;
  std::int64_t stage_first_step = 0;
  double stage_first_time = 0;
  internal::Timeline timeline{};
  bool converged = false;  ///< The stage is a minimisation, and has met its tolerances.

  [[nodiscard]] double time() const { return timeline.time_at(step); }
};

/// The text of a key as a statement, which rejects that key. The configuration must outlive it.
Statement statement_of(const Config& config, const std::string& key, std::string keyword, std::string_view text);

/// Declares the keys of the method and of the length, at the top level and in the tables [stages.NAME].
void describe_stage_keys(Schema& schema);

/// The stages of a run, and when each ends. The run ends after whole(), if that is set, even within a stage. A stage
/// without a length lasts until then.
class Course {
 public:
  /// Of the tables [stages.NAME] in their order, or else of the one stage that the top-level keys describe.
  explicit Course(const Config& config);

  [[nodiscard]] const std::vector<Stage>& stages() const { return stages_; }
  [[nodiscard]] const Length& whole() const { return whole_; }
  [[nodiscard]] const Stage& stage_at(const Place& place) const { return stages_.at(place.stage); }

  /// At the first stage that has steps, if there is any.
  [[nodiscard]] Place start() const;
  /// The start of the next stage that has steps. The run must have steps left.
  [[nodiscard]] Place next_stage(Place place) const;

  /// Where the current stage's temperature ramp ends, even if the run ends sooner.
  [[nodiscard]] std::int64_t end_of_ramp(const Place& place) const;
  [[nodiscard]] std::int64_t end_of_stage(const Place& place) const;
  /// If no minimisation converges early. It is before the place if the run was shortened after a checkpoint.
  [[nodiscard]] std::int64_t end_of_run(Place place) const;

 private:
  [[nodiscard]] Place entering(std::int64_t stage, Place place) const;

  std::vector<Stage> stages_;
  Length whole_;
};

}  // namespace millrace::potential::detail::md
