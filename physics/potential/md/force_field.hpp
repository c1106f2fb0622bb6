#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/particles/domain.hpp"
#include "physics/potential/md/d3_model.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail {

struct ForceSettings {
  bool double_precision = false;
  double skin = 1;               ///< Å
  double closest_allowed = 0.1;  ///< Å; a closer pair is a Fault.
  double fastest_allowed = 1e9;  ///< In the units of the velocities; a faster atom is a Fault.
  int extras = 0;                ///< Numbers of the caller's that travel with each atom.
  /// Runs the GPU's way on any back end: a kernel for each stage, and steps enqueued ahead. Slow on processors.
  bool gpu_schedule = on_gpu;
  bool per_atom = false;  ///< Also gives each atom's energy and virial.
  bool averages = false;  ///< The forces are the mean of all models'.
  /// In 1/Å, and needs `per_atom`. Each force gains this times the atom's virial, less the mean of that.
  Vector3 drive{};
  const D3Model* dispersion = nullptr;  ///< Of the particles' types. It is added to every model.
};

/// The sums over a rank's atoms, in eV: the energy, then xx, yy, zz, xy, yz, zx of the virial.
enum ForceSum : int { potential_energy = 0, first_virial = 1, force_sum_count = 7 };

/// Device memory. A rebuild changes the pointers.
struct ForceView {
  const double* force;  ///< [atom][3] in eV/Å, in the order of Domain::view().
  const double* sums;   ///< [ForceSum], of this rank alone.
  /// With ForceSettings::per_atom, in eV. An atom's virial is the sum over its neighbours j of r_ij dU_j/dr_ji, row by
  /// row, which is what heat currents need.
  const double *energies, *virials;
};

/// Why a run cannot go on. It is the same on all ranks.
struct Fault {
  enum class Kind : std::uint8_t { collapse, runaway, not_finite, too_far };

  Kind kind;
  std::int64_t atom;      ///< The id of one of the closest pair or of the atom at fault.
  std::int64_t neighbor;  ///< The id of the atom nearest to it; negative if there is none.
  double distance;        ///< Between the two, Å.
  double speed;           ///< Of a runaway atom.
};

struct Advance {
  std::int64_t steps = 0;  ///< Those completed. A fault belongs to the one after them.
  std::optional<Fault> fault;
  std::string obstacle{};  ///< If not empty, why the lists for the next step could not be built.
};

/// NEP forces on a Domain, and the loop that keeps its lists valid. What is not a plain accessor is collective.
/// Results do not depend on the number of threads.
class ForceField {
 public:
  /// `elements` has the atomic number of each type of the particles, of which each rank has a share. The first model
  /// drives the run. Throws an InputError on all ranks if a model lacks an element or the cell is unusable.
  ForceField(Stream& stream, const Communicator& comm, std::span<const NepModel> models,
             const std::vector<int>& elements, const internal::HostParticles& particles, const ForceSettings& settings);
  ~ForceField();

  [[nodiscard]] const internal::Domain& domain() const;
  [[nodiscard]] ForceView forces() const;
  /// Whether advance enqueues several steps before it waits.
  [[nodiscard]] bool runs_ahead() const;
  [[nodiscard]] bool is_driven() const;
  /// Whether forces() are those of the first model alone.
  [[nodiscard]] bool is_first_model() const;

  /// Makes forces() those of the current positions and cell, with a rebuild if the lists need one. Waits.
  [[nodiscard]] std::optional<Fault> evaluate();
  /// One model's results where the last evaluate or advance ended, valid until the next call. It leaves forces()
  /// and the run as they are, and does not wait.
  ForceView evaluate_model(int model);

  /// A step is `before`, the forces, then `after`. Both enqueue work as the body of a Graph does, fetch domain().view()
  /// and forces() anew in each call, and have kernels that do nothing while ParticleView::paused is set. Only `before`
  /// may change positions and cell.
  void set_step(std::function<void()> before, std::function<void()> after);
  /// Takes that many steps, and waits. How a run is cut into calls does not change it.
  [[nodiscard]] Advance advance(std::int64_t steps);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::potential::detail
