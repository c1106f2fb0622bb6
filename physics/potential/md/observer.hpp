#pragma once

#include <memory>
#include <optional>
#include <string>

#include "physics/potential/md/dynamics.hpp"
#include "physics/potential/md/saved_state.hpp"

namespace millrace::potential::detail::md {

/// Looks at the run when that is due, and hands frames and rows to the files. All but the questions is collective, and
/// needs no step to be owed.
class Observer {
 public:
  Observer(const Context& context, const Settings& settings, const System& system, Dynamics& dynamics, Probe& probe,
           SavedState& saved);

  /// Changes no file.
  void plan(std::span<const FurtherFile> further, bool resumed);
  /// Null but on rank 0.
  [[nodiscard]] Files* files() const { return files_.get(); }
  /// Opens the files, and puts the present state in the new ones.
  void open();

  [[nodiscard]] bool is_due() const { return tasks_due().any(); }
  /// A frame is only started: it travels to the host during the next steps.
  void observe() { start(tasks_due()); }
  /// Hands it to its file. This alone may be called while steps are owed.
  void complete_frame();
  void begin_stage();
  /// Records a stage's last state where no interval decides. This follows the checkpoint of that step, so that a
  /// restart which lengthens the stage leaves no trace of it.
  void end_stage();

  /// Completes the record of a checkpoint.
  void save();
  /// Completes all files.
  void finish(bool finished, Summary& summary);
  /// Says on rank 0 what has been kept.
  std::string abandon();

 private:
  struct Tasks {
    bool frame = false, row = false, analysis = false, committee = false;

    [[nodiscard]] bool any() const { return frame || row || analysis || committee; }
  };

  [[nodiscard]] bool wants(OutputFile which) const { return keys_.wants(which); }
  [[nodiscard]] internal::Writers& writers() const { return *context_.start->writers; }
  [[nodiscard]] bool analysis_has_begun() const;
  [[nodiscard]] Tasks tasks_due() const;
  void start(Tasks tasks);
  [[nodiscard]] Download fetch();
  void send(OutputFile which, const Thermo& thermo, const Download& atoms);
  void carry_out(Tasks tasks);
  [[nodiscard]] bool wants_rows() const { return wants(thermo_file) || wants(heat_file); }
  void add_rows(const Thermo& thermo);
  void sample_distribution(double volume);
  void sample_displacement(const Thermo& thermo, const Download& atoms);
  void write_last_state(bool finished);

  const Context& context_;
  const Settings& settings_;
  const OutputKeys& keys_ = settings_.output;
  const System& system_;
  Dynamics& dynamics_;
  Probe& probe_;
  SavedState& saved_;
  Tally& tally_ = saved_.record.tally;
  internal::Cadence rows_, analysis_;  // The keys', or what stands in for them.
  std::array<bool, output_keys.size()> continued_{};
  std::unique_ptr<internal::PairHistogram> histogram_;
  std::unique_ptr<Files> files_;  // On rank 0.
  std::array<std::unique_ptr<FrameSender>, output_keys.size()> senders_;
  std::optional<Thermo> travelling_;  // Of the frame that is on its way to the host.
  /// Whether it compares the models, which the keywords for a committee do in its place.
  bool compares_;
  std::int64_t resumed_step_ = -1;  // Where a file that goes on has its row already.
  bool has_constants_ = false;
  bool resumed_ = false;
};

}  // namespace millrace::potential::detail::md
