#pragma once

#include <span>

#include "core/particles/particle_fields.hpp"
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
  std::array<FileMark, results_file> files{};  ///< Later files have fields of their own.

  void set_place(const Place& place);
  [[nodiscard]] Place place() const;
};

/// Declares numbers that are equal on all ranks, and that a checkpoint may lack. Any text may name them.
void add_optional(State& state, std::string_view kind, std::string_view name, std::span<double> numbers);
std::string field_name(std::string_view kind, std::string_view name);

/// The fields of a checkpoint. Each rank has those of its share of the atoms' ids, and rank 0 the pairs.
class SavedState {
 public:
  SavedState(const Context& context, const Settings& settings, const System& system,
             std::span<const FurtherFile> further, State& state);

  /// Collective. Takes the particles, and completes the record with hashes and cells.
  void save(const HostParticles& particles);
  /// The `particles` come as they were read. Throws InputError if the checkpoint is of other atoms or models.
  void load(HostParticles& particles) const;

  [[nodiscard]] FileMarks marks() const;
  /// On rank 0, before save().
  void set_marks(const FileMarks& marks);

  RunRecord record;
  Reservoirs reservoirs;
  std::span<double> parked_velocities;  ///< Empty unless velocities outlast a minimisation.
  /// The analysis's own memory, which is undefined until it fills them.
  std::span<double> origin;
  std::vector<double> weighted_pairs;

 private:
  const Context& context_;
  const System& system_;
  internal::ParticleFields fields_;
  FileMarks later_marks_;
};

}  // namespace millrace::potential::detail::md
