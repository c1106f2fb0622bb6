#pragma once

#include <deque>

#include "physics/potential/measure/measurement.hpp"

namespace millrace::potential::detail::md {

/// The dumps and computes of all stages. Stages with the same statement share one measurement, and its part of a
/// checkpoint. All but the questions is collective.
class Measurements {
 public:
  /// Throws InputError for a statement that cannot be carried out.
  Measurements(const Context& context, const Settings& settings, const System& system, State& state);

  [[nodiscard]] std::span<const FurtherFile> files() const { return scene_.further; }
  /// For each stage.
  [[nodiscard]] std::vector<ForceNeeds> needs() const;
  [[nodiscard]] bool is_due(const Place& place) const;

  /// Throws InputError if numbered files of another run are in the way.
  void plan(Probe& probe, Files* files, bool resumed);
  /// Or goes on with the checkpoint's.
  void begin_stage();
  void sample();
  void end_stage();
  void save();
  void finish(Summary& summary);

 private:
  struct Entry {
    std::string name;
    std::unique_ptr<Measurement> measurement;
    std::vector<double> numbers{};  ///< The stage that they are of, from 1, and then the measurement's own.
  };

  Entry* entry_for(const Statement& statement);
  void add_files(const Stage& stage, const std::vector<std::pair<const Statement*, Entry*>>& own);
  [[nodiscard]] const std::vector<Entry*>& present() const { return of_stage_.at(scene_.probe->place().stage); }

  Scene scene_;
  std::deque<Entry> entries_;
  std::vector<std::vector<Entry*>> of_stage_;
  std::vector<std::string> writers_;  // The keyword of each further file, or "" for frames.
};

}  // namespace millrace::potential::detail::md
