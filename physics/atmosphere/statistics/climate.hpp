#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "physics/atmosphere/model/field_source.hpp"
#include "physics/atmosphere/statistics/sampling.hpp"

namespace millrace::atmosphere::detail {

/// One variable of the statistics file.
struct Statistic {
  enum class Kind { zonal, spectrum, map };

  FieldInfo info;  ///< Without axes.
  Kind kind;
  bool layered;
  int field;               ///< The grid field that it is the plain mean of; negative for those of the dynamics.
  std::int64_t first = 0;  ///< Among the sums of the maps, or among the others.
  std::int64_t size = 0;   ///< On this rank.
};

/// Where a zonal wavenumber begins among this rank's harmonics.
struct WavenumberStart {
  int m;
  int first;
};

/// The checkpointed fields of the statistics have this in their names.
inline constexpr const char* statistics_prefix = "statistics.";

/// Running sums of one model run's statistics, in double precision on the device. Every rank has all zonal means and
/// spectra, and its own part of the maps.
template <class Real>
class Climate {
 public:
  /// Collective.
  Climate(Stream& stream, const Config& config, const ModelRun<Real>& run, FieldSource<Real>& fields);

  const std::vector<Statistic>& statistics() const { return statistics_; }
  const Sampling& sampling() const { return sampling_; }

  void declare(CheckpointFields& checkpoint) const;
  /// Waits.
  void resume(const Clock& clock);
  /// Enqueues. Counts the fluxes of a part, which is that share of the step that ends at the clock.
  void add_part(const Clock& clock, double share);
  /// Collective; enqueues. The clock is that of the present state.
  void sample_if_due(const Clock& clock);
  /// Enqueues the writing of a statistic's mean so far.
  void write_mean(const Statistic& statistic, double* target) const;

 private:
  void add_chosen_statistics(const Config& config);
  void allocate_sums();
  void upload_tables();
  void store_sampling();
  void take_sample();
  /// What a sample takes of a field.
  const Real* sampled(int field) const;
  void add_to_sums(bool first);
  DeviceView<double*> sums_of(const Statistic& statistic) const;

  Stream& stream_;
  const ModelRun<Real>& run_;
  Sphere sphere_;
  FieldSource<Real>& fields_;
  Sampling sampling_;
  std::vector<Statistic> statistics_;
  int u_;
  int v_;
  int scalar_;
  int surface_pressure_;
  std::unique_ptr<DeviceCollectives> collectives_;  // None on one rank.
  DeviceView<int*> row_of_latitude_;
  DeviceView<WavenumberStart*> wavenumber_starts_;
  DeviceView<HybridPressure<double>*> spans_;
  DeviceView<double*> circle_over_gravity_;
  DeviceView<double*> sample_;
  DeviceView<double*> sums_;
  DeviceView<double*> map_sums_;
  DeviceView<double*> stored_sampling_;
  // Fluxes are sampled as their means since the last sample, so that no step is missed.
  std::vector<int> stepwise_;
  DeviceView<double***> step_sums_;  // Of each of these, and last the number of steps.
  DeviceView<Real***> step_means_;
};

}  // namespace millrace::atmosphere::detail
