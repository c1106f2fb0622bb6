#pragma once

#include <memory>
#include <span>
#include <vector>

#include "physics/potential/md/observables.hpp"

// What measurements, which are host code, can ask of the atoms on the device.

namespace millrace::potential::detail::md {

/// As in ForceSettings.
struct ForceNeeds {
  bool per_atom = false, averages = false;
  Vector3 drive{};
};

struct Evaluation {
  double energy;
  std::array<double, 6> virial;
  std::vector<double> forces;  ///< Of this rank's ids.
  bool is_relaxed;
};

/// The root mean square distance of the models' forces from their mean.
struct Spreads {
  std::vector<double> of_atoms;  ///< Of this rank's ids.
  double largest = 0;            ///< Of all.
};

/// What is correlated with its own past, atom by atom.
struct Signal {
  /// The first three give a series for each axis: products of velocities, those times the mass, and squares of moves.
  /// `flux` gives four of products of a row of the virial with the velocity: the later virial by motion in the plane
  /// and out of it, and then the later velocity likewise.
  enum Kind : std::uint8_t { velocity, momentum, displacement, flux };

  Kind kind = velocity;
  int lags = 1;
  Selection selection{};
  int axis = 0;  ///< Of the flux.

  [[nodiscard]] int channels() const { return kind == flux ? 6 : 3; }
  [[nodiscard]] int series() const { return kind == flux ? 4 : 3; }
  /// The lags, in whole vectors.
  [[nodiscard]] int slots() const { return (lags + 15) / 16 * 16; }
  /// The doubles that an atom needs besides its history.
  [[nodiscard]] int anchors() const { return kind == displacement ? 6 : 0; }
};

/// Keeps the latest samples of the selected atoms among this rank's ids, on the device. All calls wait.
class Correlator {
 public:
  virtual ~Correlator() = default;

  /// Collective. Takes the sample of that number, and returns its sums over all atoms as [group][series][lag], of which
  /// those that reach before the first mean nothing. `cell_before` is that of the sample before.
  virtual std::vector<double> add(std::int64_t sample, const Cell& cell_before) = 0;
  /// With channels() times slots() and anchors() numbers for each atom.
  virtual void save(std::span<float> history, std::span<double> anchors) = 0;
  virtual void load(std::span<const float> history, std::span<const double> anchors) = 0;
};

/// All but the first two are collective, and wait. They need no step to be owed and no frame to be on its way.
class Probe {
 public:
  /// Stands for the forces that drive the run, in place of a model's number.
  static constexpr int of_run = -1;
  enum class Quantity : std::uint8_t { force, energy, virial };

  virtual ~Probe() = default;

  [[nodiscard]] virtual const Place& place() const = 0;
  [[nodiscard]] virtual const Roles& roles() const = 0;

  virtual Thermo thermo(int model) = 0;
  virtual Cell cell() = 0;
  virtual Reservoirs reservoirs() = 0;
  /// Of this rank's ids.
  virtual HostParticles particles() = 0;
  virtual std::vector<double> values(Quantity quantity, int model) = 0;
  virtual Spreads spreads() = 0;
  /// For each group of the method, or for all atoms if that is negative.
  virtual std::vector<FlowSums> flow_sums(int method) = 0;
  /// Likewise takes away the momentum and the angular momentum of the atoms that are free.
  virtual void stop_rigid_motion(int method) = 0;
  /// As PairHistogram::count.
  virtual std::vector<std::int64_t> count_pairs(double radius, int bins) = 0;
  virtual std::unique_ptr<Correlator> correlator(const Signal& signal) = 0;
  /// Of other positions and another cell, in double precision, and perhaps after the atoms have been `relaxed`.
  virtual Evaluation evaluate(HostParticles particles, bool relaxed) = 0;
};

}  // namespace millrace::potential::detail::md
