#include "physics/potential/measure/device_probe.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>

#include "core/exec/device_array.hpp"
#include "core/exec/region.hpp"
#include "core/particles/primitives.hpp"

namespace millrace::potential::detail::md {
namespace {

using internal::DeviceArray;
using internal::ParticleView;

/// Of the atoms that are free, about the origin.
struct RigidSums {
  double mass, moment[3], momentum[3], angular_momentum[3], inertia[9];
};

/// A velocity field of a rigid body.
struct RigidMotion {
  double at_origin[3], spin[3];
};

struct Labels {
  const int* of_copy;  ///< Negative for an atom that is left out. Null if all are in group 0.
  std::int64_t atoms_of_copy;

  [[nodiscard]] KOKKOS_FUNCTION int of(std::int64_t id) const {
    return of_copy == nullptr ? 0 : of_copy[id % atoms_of_copy];
  }
};

struct FlowOfAtom {
  using Sums = FlowSums;

  ParticleView atoms;
  ForceView forces;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t i, FlowSums& sums) const {
    const double* const v = atoms.velocity + 3 * i;
    const double twice_kinetic = kinetic_unit * atoms.mass[i] * (v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
    const double potential = forces.energies != nullptr ? forces.energies[i] : 0;
    sums.twice_kinetic += twice_kinetic;
    sums.potential += potential;
    for (int k = 0; k < 3; ++k) {
      sums.force[k] += forces.force[3 * i + k];
      sums.convection[k] += (potential + twice_kinetic / 2) * v[k];
      sums.momentum[k] += atoms.mass[i] * v[k];
    }
    if (forces.virials == nullptr) return;
    for (int k = 0; k < 9; ++k) sums.virial[k] += forces.virials[9 * i + k];
    add_heat_parts(forces.virials + 9 * i, v, sums.heat);
  }
};

struct RigidOfAtom {
  using Sums = RigidSums;

  ParticleView atoms;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(std::int64_t i, RigidSums& sums) const {
    const double mass = atoms.mass[i], *const v = atoms.velocity + 3 * i;
    const double x[3] = {unwrapped(atoms, i, 0), unwrapped(atoms, i, 1), unwrapped(atoms, i, 2)};
    sums.mass += mass;
    for (int k = 0; k < 3; ++k) {
      sums.moment[k] += mass * x[k];
      sums.momentum[k] += mass * v[k];
      sums.angular_momentum[k] += mass * (x[(k + 1) % 3] * v[(k + 2) % 3] - x[(k + 2) % 3] * v[(k + 1) % 3]);
      for (int j = 0; j < 3; ++j) sums.inertia[3 * k + j] -= mass * x[k] * x[j];
      sums.inertia[4 * k] += mass * (x[0] * x[0] + x[1] * x[1] + x[2] * x[2]);
    }
  }
};

/// Each slot has sums for every group, and keeps those of its latest group at hand.
template <class Term>
struct SumSlot {
  using Sums = typename Term::Sums;

  Term term;
  Labels labels;
  int slots, groups;
  Sums* partial;

  KOKKOS_FUNCTION void operator()(std::int64_t slot) const {
    Sums* const own = partial + slot * groups;
    for (int group = 0; group < groups; ++group) own[group] = {};
    Sums sums{};
    int current = 0;
    for (internal::SlotOfParticles atom(slot, slots, term.atoms.count); atom.has_more(); atom.next()) {
      const int group = labels.of(term.atoms.id[atom.index]);
      if (group < 0) continue;
      if (group != current) {
        own[current] = sums;
        sums = own[current = group];
      }
      term(atom.index, sums);
    }
    own[current] = sums;
  }
};

/// Of rows of `width` numbers, adds each run of `length` rows up in its first.
struct FoldRows {
  double* rows;
  std::int64_t width, length, stride;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    double* const first = rows + index / width * length * stride * width + index % width;
    double sum = 0;
    for (std::int64_t row = 0; row < length; ++row) sum += first[row * stride * width];
    *first = sum;
  }
};

struct SubtractMotion {
  ParticleView atoms;
  Labels labels;
  const RigidMotion* motions;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    const int group = labels.of(atoms.id[i]);
    for (int k = 0; k < 3 && group >= 0; ++k) {
      const int a = (k + 1) % 3, b = (k + 2) % 3;
      const RigidMotion& motion = motions[group];
      atoms.velocity[3 * i + k] -=
          motion.at_origin[k] + motion.spin[a] * unwrapped(atoms, i, b) - motion.spin[b] * unwrapped(atoms, i, a);
    }
  }
};

RigidMotion motion_of(const RigidSums& sums) {
  if (sums.mass == 0) return {};
  const Vector3 centre = internal::add_scaled({}, 1 / sums.mass, std::to_array(sums.moment));
  const Vector3 momentum = std::to_array(sums.momentum);
  std::array<Vector3, 3> inertia{};
  for (int k = 0; k < 3; ++k) {
    for (int j = 0; j < 3; ++j) inertia[k][j] = sums.inertia[3 * k + j] + sums.mass * centre[k] * centre[j];
    inertia[k][k] -= sums.mass * internal::dot(centre, centre);
  }
  const bool is_point = inertia[0][0] + inertia[1][1] + inertia[2][2] < 1e-4 * sums.mass;
  const Vector3 own = internal::add_scaled(std::to_array(sums.angular_momentum), -1, internal::cross(centre, momentum));
  const Vector3 spin = is_point ? Vector3{} : spin_of(inertia, own);
  const Vector3 drift = internal::add_scaled(internal::cross(centre, spin), 1 / sums.mass, momentum);
  return {{drift[0], drift[1], drift[2]}, {spin[0], spin[1], spin[2]}};
}

class DeviceProbe final : public Probe {
 public:
  DeviceProbe(const Context& context, const System& system, Dynamics& dynamics)
      : context_(context), stream_(context.stream), system_(system), dynamics_(dynamics) {}

  [[nodiscard]] const Place& place() const override { return dynamics_.place(); }
  [[nodiscard]] const Roles& roles() const override { return dynamics_.roles(); }
  Cell cell() override { return domain().cell(); }
  Reservoirs reservoirs() override { return dynamics_.control().reservoirs; }
  HostParticles particles() override { return domain().gather(); }

  Thermo thermo(int model) override {
    Thermo thermo = dynamics_.thermo();
    if (model == of_run) return thermo;
    using Sums = std::array<double, force_sum_count>;
    Sums sums = internal::fetch(stream_, reinterpret_cast<const Sums*>(forces_of(model).sums));
    context_.comm.all_reduce(std::span(sums), ReduceOp::sum);
    thermo.potential_energy = sums[potential_energy];
    std::copy_n(&sums[first_virial], 6, thermo.virial.begin());
    return thermo;
  }

  std::vector<double> values(Quantity quantity, int model) override {
    const ForceView forces = forces_of(model);
    if (quantity == Quantity::force) return domain().gather(forces.force, 3);
    return quantity == Quantity::energy ? domain().gather(forces.energies, 1) : domain().gather(forces.virials, 9);
  }

  Spreads spreads() override {
    const int models = static_cast<int>(system_.models.size());
    std::vector<double> mean = values(Quantity::force, dynamics_.field().is_first_model() ? of_run : 0);
    Spreads spreads{std::vector<double>(mean.size() / 3)};
    for (int model = 1; model < models; ++model) {
      const std::vector<double> forces = values(Quantity::force, model);
      for (std::size_t i = 0; i < forces.size(); ++i) {
        const double distance = forces[i] - mean[i];
        mean[i] += distance / (model + 1);
        spreads.of_atoms[i / 3] += distance * (forces[i] - mean[i]);
      }
    }
    for (double& spread : spreads.of_atoms) {
      spread = std::isnan(spread) ? std::numeric_limits<double>::infinity() : std::sqrt(spread / models);
      spreads.largest = std::max(spreads.largest, spread);
    }
    spreads.largest = context_.comm.all_reduce(spreads.largest, ReduceOp::max);
    return spreads;
  }

  std::vector<FlowSums> flow_sums(int method) override {
    return sum_groups(FlowOfAtom{domain().view(), forces_of(of_run)}, method, labels_of(method, false));
  }

  void stop_rigid_motion(int method) override {
    const Labels labels = labels_of(method, true);
    std::vector<RigidMotion> motions;
    for (const RigidSums& sums : sum_groups(RigidOfAtom{domain().view()}, method, labels))
      motions.push_back(motion_of(sums));
    parallel_for("millrace::md::stop_rigid_motion", stream_, domain().view().count,
                 SubtractMotion{domain().view(), labels, motions_.upload(stream_, motions)});
    dynamics_.refresh();
  }

  std::vector<std::int64_t> count_pairs(double radius, int bins) override {
    return histograms_.try_emplace({radius, bins}, radius, bins).first->second.count(domain());
  }

  std::unique_ptr<Correlator> correlator(const Signal& signal) override {
    return make_correlator(context_, system_, dynamics_, signal);
  }

  Evaluation evaluate(HostParticles particles, bool relaxed) override {
    return dynamics_.evaluate_aside(std::move(particles), relaxed);
  }

 private:
  const internal::Domain& domain() { return dynamics_.field().domain(); }
  ForceView forces_of(int model) {
    return model == of_run ? dynamics_.field().forces() : dynamics_.field().evaluate_model(model);
  }

  Labels labels_of(int method, bool only_free) {
    const FixedAtoms held = only_free ? roles().fixed() : FixedAtoms{};
    const std::int64_t atoms = roles().atoms_of_copy;
    if (method < 0 && held.flags == nullptr) return {nullptr, atoms};
    if (place().stage != labelled_stage_) labels_.clear();
    labelled_stage_ = place().stage;
    const auto [entry, is_new] = labels_.try_emplace({method, only_free}, "millrace::md::labels");
    if (is_new) {
      std::vector<int> labels(atoms);
      for (std::int64_t id = 0; id < atoms; ++id) {
        labels[id] =
            held.holds(id, 0) || held.holds(id, 1) || held.holds(id, 2) ? -1 : system_.groups.label(id, method);
      }
      entry->second.upload(stream_, labels);
      stream_.fence();
    }
    return {entry->second.data(), atoms};
  }

  /// In an order that does not depend on the threads.
  template <class Term>
  std::vector<typename Term::Sums> sum_groups(const Term& term, int method, const Labels& labels) {
    using Sums = typename Term::Sums;
    const Region region("millrace::md::sum_groups", stream_);
    const int groups = system_.groups.count(method);
    const auto side = std::clamp(static_cast<int>(std::sqrt(term.atoms.count / (4.0 * groups))), 1, on_gpu ? 128 : 8);
    const std::int64_t width = groups * static_cast<std::int64_t>(sizeof(Sums) / sizeof(double));
    double* const partial = partial_.reserve(width * side * side);
    parallel_for("millrace::md::sum_groups", stream_, std::int64_t{side} * side,
                 SumSlot<Term>{term, labels, side * side, groups, reinterpret_cast<Sums*>(partial)});
    parallel_for("millrace::md::fold_groups", stream_, side * width, FoldRows{partial, width, side, 1});
    parallel_for("millrace::md::fold_groups", stream_, width, FoldRows{partial, width, side, side});
    std::vector<double> numbers = partial_.download(stream_, width);
    context_.comm.all_reduce(std::span(numbers), ReduceOp::sum);
    std::vector<Sums> sums(groups);
    std::memcpy(sums.data(), numbers.data(), groups * sizeof(Sums));
    return sums;
  }

  const Context& context_;
  Stream& stream_;
  const System& system_;
  Dynamics& dynamics_;
  std::int64_t labelled_stage_ = -1;
  std::map<std::pair<int, bool>, DeviceArray<int>> labels_;
  std::map<std::pair<double, int>, internal::PairHistogram> histograms_;
  DeviceArray<double> partial_{"millrace::md::group_sums"};
  DeviceArray<RigidMotion> motions_{"millrace::md::rigid_motions"};
};

}  // namespace

std::unique_ptr<Probe> make_probe(const Context& context, const System& system, Dynamics& dynamics) {
  return std::make_unique<DeviceProbe>(context, system, dynamics);
}

}  // namespace millrace::potential::detail::md
