#include "physics/potential/md/integrator.hpp"

#include <algorithm>
#include <cstring>

#include "core/exec/parallel.hpp"
#include "core/exec/region.hpp"
#include "core/exec/teams.hpp"
#include "core/particles/primitives.hpp"
#include "physics/potential/md/step_plan.hpp"

namespace millrace::potential::detail::md {
namespace {

using internal::ParticleView;
using internal::SlotOfParticles;

// Atoms are summed in slots and the slots in lanes, both in an order that does not depend on the threads.
constexpr int slots = on_gpu ? 16384 : 128;
constexpr int lanes = on_gpu ? 128 : 1;
constexpr int all_totals = Totals::count + Totals::further;
static_assert(sizeof(Totals) == all_totals * sizeof(double) && Totals::count == Totals::of_motion + force_sum_count);

KOKKOS_FORCEINLINE_FUNCTION int bath_of(const std::uint8_t* baths, const FixedAtoms& fixed, const ParticleView& atoms,
                                        std::int64_t i) {
  return baths == nullptr ? Roles::no_bath : baths[atoms.id[i] % fixed.atoms_of_copy];
}

struct Plan {
  Method method;
  const Totals* totals;
  Control* control;
  double* cell;
  const int* paused;

  KOKKOS_FUNCTION void operator()(std::int64_t /*only*/) const {
    if (*paused == 0) plan_step(method, *totals, cell, *control);
  }
};

/// The thermostat, half a step of the velocities, the strain, and a whole step of the positions.
struct KickAndDrift {
  ParticleView atoms;
  FixedAtoms fixed;
  const std::uint8_t* baths;
  const double* force;
  const Control* control;
  double dt;
  std::uint64_t seed;
  bool is_tensorial;
  double towing[3];

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (*atoms.paused != 0) return;
    const double inverse_mass = 1 / (atoms.mass[i] * kinetic_unit);
    double x[3], v[3], kick_energy = control->kick_energy;
    for (int k = 0; k < 3; ++k) {
      x[k] = atoms.position[3 * i + k];
      v[k] = atoms.velocity[3 * i + k];
    }
    if (is_tensorial) {
      for (const auto& braking : control->braking) apply_strain(braking, v);
      apply_strain(control->strain, x);
    }
    if (const int index = bath_of(baths, fixed, atoms, i); index != Roles::no_bath) {
      const Control::Bath& bath = control->baths[index];
      for (int k = 0; k < 3; ++k) v[k] = bath.keep * v[k] + bath.shift[k];
      kick_energy = bath.kick_energy;
    }
    for (int k = 0; k < 3; ++k) {
      v[k] = control->keep[k] * v[k] + dt / 2 * inverse_mass * force[3 * i + k];
      if (!is_tensorial) x[k] += control->strain[k] * x[k];
    }
    if (kick_energy > 0) {
      Noise noise(seed, NoiseOf::langevin, control->next_step - 1, atoms.id[i]);
      const double kicks[3] = {noise.normal(), noise.normal(), noise.normal()};
      for (int k = 0; k < 3; ++k) v[k] += std::sqrt(kick_energy * inverse_mass) * kicks[k];
    }
    for (int k = 0; k < 3; ++k) {
      if (fixed.holds(atoms.id[i], k)) v[k] = 0;
      atoms.velocity[3 * i + k] = v[k];
      if (fixed.tows(atoms.id[i])) v[k] = towing[k];
    }
    if (is_tensorial) apply_strain(control->bending, v);
    for (int k = 0; k < 3; ++k) atoms.position[3 * i + k] = x[k] + dt * v[k];
  }
};

struct Descend {
  ParticleView atoms;
  FixedAtoms fixed;
  const double* force;
  const Control* control;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (*atoms.paused != 0) return;
    double* const x = atoms.position + 3 * i;
    double* const v = atoms.velocity + 3 * i;
    for (int k = 0; k < 3; ++k) {
      v[k] = fixed.holds(atoms.id[i], k) ? 0 : control->keep[k] * v[k] + control->steer * force[3 * i + k];
    }
    const double dt = control->memory.fire_dt;
    const double move = dt * std::sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
    apply_strain(control->strain, x);
    for (int k = 0; k < 3; ++k) {
      if (move > fire::longest_move) v[k] *= fire::longest_move / move;
      x[k] += dt * v[k];
    }
  }
};

struct Kick {
  ParticleView atoms;
  FixedAtoms fixed;
  const double* force;
  double dt;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (*atoms.paused != 0) return;
    const double factor = dt / (atoms.mass[i] * kinetic_unit);
    for (int k = 0; k < 3; ++k) {
      if (!fixed.holds(atoms.id[i], k)) atoms.velocity[3 * i + k] += factor * force[3 * i + k];
    }
  }
};

struct KickAndSum {
  Kick kick;
  bool minimizes;
  double force_tolerance;
  double* partial_sums;  // [Totals::of_motion][slots]

  KOKKOS_FUNCTION void add(std::int64_t i, double* sums) const {
    const double* const v = kick.atoms.velocity + 3 * i;
    if (minimizes) {
      double f[3];
      for (int k = 0; k < 3; ++k) f[k] = kick.fixed.holds(kick.atoms.id[i], k) ? 0 : kick.force[3 * i + k];
      const double force_squared = f[0] * f[0] + f[1] * f[1] + f[2] * f[2];
      sums[Totals::power] += f[0] * v[0] + f[1] * v[1] + f[2] * v[2];
      sums[Totals::force_squared] += force_squared;
      sums[Totals::speed_squared] += v[0] * v[0] + v[1] * v[1] + v[2] * v[2];
      sums[Totals::unrelaxed] += force_squared <= force_tolerance * force_tolerance ? 0 : 1;
      return;
    }
    kick(i);
    const double mass = kick.atoms.mass[i] * kinetic_unit;
    for (int k = 0; k < 3; ++k) {
      sums[k] += mass * v[k] * v[k];
      sums[3 + k] += mass * v[k] * v[(k + 1) % 3];
    }
  }

  KOKKOS_FUNCTION void operator()(std::int64_t slot) const {
    if (*kick.atoms.paused != 0) return;
    double sums[Totals::of_motion] = {};
    for (SlotOfParticles own(slot, slots, kick.atoms.count); own.has_more(); own.next()) add(own.index, sums);
    for (int q = 0; q < Totals::of_motion; ++q) partial_sums[q * slots + slot] = sums[q];
  }
};

struct SumFurther {
  ParticleView atoms;
  FixedAtoms fixed;
  const std::uint8_t* baths;
  const double* virials;  // Null without a driving force.
  const Control* control;
  std::uint64_t seed;
  bool is_langevin;
  double langevin_keep, bath_energies[2];
  double* partial_sums;  // [Totals::further][slots]

  KOKKOS_FUNCTION void add_to_bath(std::int64_t i, int bath, double* sums) const {
    const double mass = atoms.mass[i] * kinetic_unit;
    const double spread = std::sqrt((1 - langevin_keep * langevin_keep) * bath_energies[bath] / mass);
    Noise noise(seed, NoiseOf::langevin, control->next_step, atoms.id[i]);
    sums[0] += mass;
    for (int k = 0; k < 3; ++k) {
      const double v = atoms.velocity[3 * i + k];
      const double next = is_langevin ? langevin_keep * v + spread * noise.normal() : 0;
      sums[1 + k] += mass * v;
      sums[4] += mass * (is_langevin ? next * next - v * v : v * v);
    }
  }

  KOKKOS_FUNCTION void operator()(std::int64_t slot) const {
    if (*atoms.paused != 0) return;
    double source[5] = {}, sink[5] = {}, heat[heat_parts] = {};
    for (SlotOfParticles own(slot, slots, atoms.count); own.has_more(); own.next()) {
      const int bath = bath_of(baths, fixed, atoms, own.index);
      if (bath == 0) add_to_bath(own.index, 0, source);
      if (bath == 1) add_to_bath(own.index, 1, sink);
      if (virials != nullptr) add_heat_parts(virials + 9 * own.index, atoms.velocity + 3 * own.index, heat);
    }
    for (int q = 0; q < 5; ++q) {
      partial_sums[q * slots + slot] = source[q];
      partial_sums[(5 + q) * slots + slot] = sink[q];
      partial_sums[(10 + q) * slots + slot] = heat[q];
    }
  }
};

struct KeepHeat {
  const Totals* totals;
  Control* control;
  const int* paused;

  KOKKOS_FUNCTION void operator()(std::int64_t part) const {
    if (*paused == 0) control->reservoirs.heat[part] += totals->heat[part];
  }
};

struct SumLane {
  const double* slot_sums;
  double* lane_sums;

  KOKKOS_FUNCTION void operator()(int /*row*/, int lane) const {
    double sum = 0;
    for (int slot = lane; slot < slots; slot += lanes) sum += slot_sums[slot];
    lane_sums[lane] = sum;
  }
};

struct SumLanes {
  const double* lane_sums;
  double* total;

  KOKKOS_FUNCTION void operator()(int /*row*/, int /*column*/) const {
    double sum = 0;
    for (int lane = 0; lane < lanes; ++lane) sum += lane_sums[lane];
    *total = sum;
  }
};

/// A team for each number of Totals.
struct Fold {
  const double* partial_sums;
  const double* force_sums;
  double* totals;
  const int* paused;

  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    if (*paused != 0) return;
    auto* const lane_sums = static_cast<double*>(team.scratch);
    if (team.index < Totals::of_motion || team.index >= Totals::count) {
      const int row = team.index < Totals::of_motion ? team.index : team.index - force_sum_count;
      team.for_each(1, lanes, SumLane{partial_sums + row * slots, lane_sums});
      team.for_each(1, 1, SumLanes{lane_sums, totals + team.index});
    } else {
      totals[team.index] = force_sums[team.index - Totals::of_motion];
    }
  }
};

/// Per atom: mass, force and velocity are read, and the velocity is written.
Work kick_work(const ParticleView& atoms, double flops, double further_bytes) {
  return Work::flops<double>(flops * atoms.count, (80 + further_bytes) * atoms.count);
}

bool needs_plan(const Method& method) {
  return method.minimizes || method.thermostat != Thermostat::none || method.straining != Straining::fixed ||
         method.deforms();
}

bool steps_need_totals(const Method& method) {
  return method.minimizes || method.straining != Straining::fixed ||
         (method.thermostat != Thermostat::none && method.thermostat != Thermostat::langevin);
}

Buffer on_device(Stream& stream, const char* label, const std::vector<std::uint8_t>& values) {
  if (values.empty()) return {};
  Buffer buffer = Buffer::device(label, values.size());
  stream.copy_bytes(buffer.data(), values.data(), values.size());
  stream.fence();
  return buffer;
}

}  // namespace

Integrator::Integrator(Stream& stream, const Communicator& comm, ForceField& field, const Roles& roles)
    : stream_(stream),
      field_(field),
      alone_(comm.size() == 1),
      ranks_(comm),
      control_(Buffer::device("millrace::md::control", sizeof(Control))),
      totals_(Buffer::device("millrace::md::totals", sizeof(Totals))),
      partial_sums_(
          Buffer::device("millrace::md::partial_sums", sizeof(double) * (Totals::of_motion + Totals::further) * slots)),
      staged_(Buffer::pinned("millrace::md::staged", std::max(sizeof(Control), sizeof(double) * lanes * all_totals))),
      fixed_flags_(on_device(stream, "millrace::md::fixed", roles.held)),
      baths_(on_device(stream, "millrace::md::baths", roles.baths)),
      fixed_{fixed_flags_.as<std::uint8_t>(), roles.atoms_of_copy} {}

void Integrator::start(const Method& method, std::int64_t step, const Memory& memory, const Reservoirs& reservoirs) {
  method_ = method;
  const Control control{.next_step = step, .memory = memory, .reservoirs = reservoirs};
  std::memcpy(staged_.data(), &control, sizeof control);
  stream_.copy_bytes(control_.data(), staged_.data(), sizeof control);
  stream_.fence();
  static_cast<void>(totals());
  field_.set_step([this] { before_forces(); }, [this] { after_forces(); });
}

void Integrator::after_forces() {
  const ParticleView atoms = field_.domain().view();
  if (!steps_need_totals(method_) && !has_further_sums()) {
    const Region region("millrace::md::kick", stream_, kick_work(atoms, 8, 0));
    return parallel_for("millrace::md::kick", stream_, atoms.count,
                        Kick{atoms, fixed_, field_.forces().force, method_.dt / 2});
  }
  kick_and_sum(method_.dt / 2);
  if (!field_.is_driven()) return;
  parallel_for("millrace::md::keep_heat", stream_, heat_parts,
               KeepHeat{totals_.as<Totals>(), control_.as<Control>(), atoms.paused});
}

void Integrator::before_forces() {
  const ParticleView atoms = field_.domain().view();
  const double* const force = field_.forces().force;
  auto* const control = control_.as<Control>();
  const Region region("millrace::md::move", stream_, kick_work(atoms, 24, 48));
  if (needs_plan(method_)) {
    parallel_for("millrace::md::plan", stream_, 1,
                 Plan{method_, totals_.as<Totals>(), control, atoms.cell, atoms.paused});
  }
  if (method_.minimizes) {
    parallel_for("millrace::md::descend", stream_, atoms.count, Descend{atoms, fixed_, force, control});
  } else {
    const double* const towing = method_.towing;
    parallel_for("millrace::md::kick_and_drift", stream_, atoms.count,
                 KickAndDrift{atoms,
                              fixed_,
                              baths_.as<std::uint8_t>(),
                              force,
                              control,
                              method_.dt,
                              method_.seed,
                              method_.is_tensorial(),
                              {towing[0], towing[1], towing[2]}});
  }
}

void Integrator::kick_and_sum(double dt) {
  const ParticleView atoms = field_.domain().view();
  const ForceView forces = field_.forces();
  auto* const partial_sums = partial_sums_.as<double>();
  const int count = has_further_sums() ? all_totals : Totals::count;
  {
    const Region region("millrace::md::kick_and_sum", stream_, kick_work(atoms, 24, 0));
    parallel_for(
        "millrace::md::kick_and_sum", stream_, slots,
        KickAndSum{{atoms, fixed_, forces.force, dt}, method_.minimizes, method_.force_tolerance, partial_sums});
    if (has_further_sums()) {
      const bool is_langevin = method_.thermostat == Thermostat::langevin;
      parallel_for("millrace::md::sum_heat", stream_, slots,
                   SumFurther{atoms,
                              fixed_,
                              baths_.as<std::uint8_t>(),
                              field_.is_driven() ? forces.virials : nullptr,
                              control_.as<Control>(),
                              method_.seed,
                              is_langevin,
                              is_langevin ? std::exp(-method_.dt / method_.thermostat_tau) : 1,
                              {method_.bath_energy(0), method_.bath_energy(1)},
                              partial_sums + Totals::of_motion * slots});
    }
    internal::parallel_for_teams("millrace::md::fold", stream_, count, sizeof(double) * lanes, staged_.data(),
                                 Fold{partial_sums, forces.sums, totals_.as<double>(), atoms.paused});
  }
  if (!alone_) ranks_.all_reduce(stream_, std::span(totals_.as<double>(), count), ReduceOp::sum);
}

template <class T>
T Integrator::fetch(const Buffer& buffer) {
  stream_.copy_bytes(staged_.data(), buffer.data(), sizeof(T));
  stream_.fence();
  T value{};
  std::memcpy(static_cast<void*>(&value), staged_.data(), sizeof value);
  return value;
}

Totals Integrator::totals() {
  kick_and_sum(0);  // The step's own kernels, so that a restart finds the very same bits.
  return fetch<Totals>(totals_);
}

Control Integrator::control() { return fetch<Control>(control_); }

}  // namespace millrace::potential::detail::md
