#pragma once

#include <span>

#include "core/exec/buffer.hpp"
#include "core/state/state.hpp"
#include "physics/potential/md/control.hpp"
#include "physics/potential/md/files.hpp"

namespace millrace::potential::detail::md {

/// What the observer has gathered so far.
struct Tally {
  double last_frame_step = -1, last_row_step = -1;
  double distribution_samples = 0;
  double origin_time = -1;  ///< Of the displacements; negative while they have no origin.
  double largest_spread = 0, uncertain_frames = 0;
};

/// The checkpoint's field `run`, all doubles. Changing it changes the version.
struct RunRecord {
  static constexpr double current_version = 2;

  double version = current_version;
  double structure_hash = 0, inputs_hash = 0;  ///< The latter is all_inputs_hash from version 2 on.
  double step = 0, stage = 0, stage_first_step = 0, stage_first_time = 0;
  double dt = 0, dt_since_step = 0, dt_since_time = 0;
  double initial_total_energy = 0, unconverged_stages = 0;
  std::array<Vector3, 3> cell{}, reference_cell{};
  Memory memory{};
  Tally tally{};
  FileMarks files{};

  void set_place(const Place& place);
  [[nodiscard]] Place place() const;
};

/// The fields of a checkpoint. They lie in rank 0's pinned memory, in the order of the atoms' ids.
class SavedState {
 public:
  SavedState(const Context& context, const System& system, State& state);

  /// Collective. `particles` are those of rank 0. It fills in the record's hashes and cells.
  void save(RunRecord record, const Particles& particles) const;
  /// Rank 0's `particles` come as they were read. Throws InputError if the checkpoint is of other atoms or models.
  RunRecord load(Particles& particles) const;

  /// These two are the analysis's own memory. They are empty but on rank 0, and undefined until it fills them.
  [[nodiscard]] std::span<double> origin() const;
  [[nodiscard]] std::span<double> weighted_pairs() const;

 private:
  const Context& context_;
  const System& system_;
  Buffer record_, positions_, velocities_, images_, reference_positions_, origin_, weighted_pairs_;
};

}  // namespace millrace::potential::detail::md
