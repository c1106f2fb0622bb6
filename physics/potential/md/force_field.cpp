#include "physics/potential/md/force_field.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/exec/graph.hpp"
#include "core/exec/region.hpp"
#include "core/particles/primitives.hpp"
#include "physics/potential/md/force_pass.hpp"

namespace millrace::potential::detail {
namespace {

using internal::Alarms;
using internal::Domain;
using internal::DomainShape;
using internal::HaloView;
using internal::HostParticles;
using internal::ListView;

std::vector<NepModel> subsets_of(std::span<const NepModel> models, const std::vector<int>& elements) {
  if (models.empty() || elements.empty()) throw InputError("forces need a model and an element");
  std::vector<NepModel> subsets;
  for (const NepModel& model : models) subsets.push_back(subset_of(model, elements));
  return subsets;
}

DomainShape shape_of(const std::vector<NepModel>& models, const ForceSettings& settings) {
  if (!(settings.skin >= 0 && settings.skin <= NepArchitecture::longest_cutoff)) {
    throw InputError("the skin must be from 0 to 100 Å");
  }
  double square = 0;
  for (const NepModel& model : models) {
    for (const Reach& reach : reaches_of(model)) square = std::max(square, reach.far);
  }
  const D3Model* const d3 = settings.dispersion;
  const int force_width = settings.double_precision ? ExactForce<double>::width : ExactForce<float>::width;
  return {.types = models.front().architecture.types(),
          .extras = settings.extras,
          .cutoff = std::max({std::sqrt(square), d3 != nullptr ? d3->cutoff : 0, d3 != nullptr ? d3->bond_cutoff : 0}),
          .skin = settings.skin,
          .sum_width = force_width + (settings.per_atom ? virial_width : 0),
          .shared_width = d3 != nullptr ? d3->references : 0};
}

// Steps only raise alarms. What follows finds out who was at fault, at leisure and on all ranks together.

constexpr double infinity = std::numeric_limits<double>::infinity();

/// One for each atom, with its nearest neighbour in the lists; `runaway` stands for none.
void accuse(Stream& stream, const HaloView& halo, const ListView& lists, const double* forces, double closest_allowed,
            Fault* faults) {
  const double none = infinity;
  parallel_for(
      "millrace::potential::accuse", stream, halo.owned, KOKKOS_LAMBDA(std::int64_t atom) {
        Fault fault{Fault::Kind::runaway, halo.sites[atom].id, -1, none, 0};
        for (int i = 0; i < lists.counts[atom]; ++i) {
          const internal::Site other = halo.sites[lists.of(atom)[i * ListView::stride]];
          const double distance = ::sqrt(internal::squared_distance(halo.sites[atom], other));
          if (distance >= fault.distance) continue;
          fault.distance = distance;
          fault.neighbor = other.id;
        }
        for (int axis = 0; axis < 3; ++axis) {
          if (!(::fabs(forces[3 * atom + axis]) < 1e300)) fault.kind = Fault::Kind::not_finite;
        }
        if (fault.distance <= closest_allowed) fault.kind = Fault::Kind::collapse;
        faults[atom] = fault;
      });
}

/// Collapses come first and then forces that are not finite, each with the closest pair in front.
Fault worst_of(const std::vector<Fault>& faults) {
  const auto rank = [](const Fault& fault) {
    return std::tuple(fault.kind == Fault::Kind::runaway, fault.kind, fault.distance, fault.atom);
  };
  return *std::min_element(faults.begin(), faults.end(),
                           [&](const Fault& a, const Fault& b) { return rank(a) < rank(b); });
}

Vector3 vector_of(const std::vector<double>& values, std::int64_t atom) {
  return {values[3 * atom], values[3 * atom + 1], values[3 * atom + 2]};
}

/// In a reduced cell, the nearest image is among the 27 around the one that rounding finds.
double nearest_image(Vector3 apart, const Cell& reduced, const internal::CellBasis& basis) {
  const Vector3 raw = apart;
  for (int k = 0; k < 3; ++k) {
    if (!reduced.periodic[k]) continue;
    apart = internal::add_scaled(apart, -std::round(basis.fraction(raw.data(), k)), reduced.vectors[k]);
  }
  double least = infinity;
  for (int image = 0; image < 27; ++image) {
    Vector3 shifted = apart;
    for (int k = 0, rest = image; k < 3; ++k, rest /= 3) {
      if (reduced.periodic[k]) shifted = internal::add_scaled(shifted, rest % 3 - 1, reduced.vectors[k]);
    }
    least = std::min(least, internal::dot(shifted, shifted));
  }
  return std::sqrt(least);
}

struct Suspect {
  std::int64_t atom = -1;
  Vector3 position{};
  double excess = -1;
};

/// Collective. The atom with the largest `excess_of(index in the share)`, and of equals the first.
template <class Excess>
Suspect worst_suspect(const Communicator& comm, const HostParticles& particles, const Excess& excess_of) {
  Suspect own;
  for (std::int64_t i = 0; i < std::ssize(particles.positions) / 3; ++i) {
    const double excess = std::isnan(excess_of(i)) ? infinity : excess_of(i);
    if (excess > own.excess) own = {particles.first_id + i, vector_of(particles.positions, i), excess};
  }
  return std::ranges::max(comm.all_gather(own, "the cause of a failure"), {}, &Suspect::excess);
}

Fault most_unruly(const Communicator& comm, const HostParticles& particles, double fastest_allowed) {
  const Suspect fastest = worst_suspect(comm, particles, [&](std::int64_t i) {
    const Vector3 position = vector_of(particles.positions, i), velocity = vector_of(particles.velocities, i);
    const bool finite =
        std::isfinite(position[0] + position[1] + position[2] + velocity[0] + velocity[1] + velocity[2]);
    return finite ? std::hypot(velocity[0], velocity[1], velocity[2]) : infinity;
  });
  if (fastest.excess == infinity) return {Fault::Kind::not_finite, fastest.atom, -1, infinity, infinity};
  const Suspect farthest = worst_suspect(comm, particles, [&](std::int64_t i) {
    return std::abs(std::ranges::max(vector_of(particles.positions, i), {}, [](double x) { return std::abs(x); }));
  });
  const bool too_far = fastest.excess <= fastest_allowed && farthest.excess >= Domain::farthest;
  const Suspect& culprit = too_far ? farthest : fastest;
  const Cell reduced = particles.cell.reduced();
  const internal::CellBasis basis = internal::basis_of(reduced);
  Fault fault{too_far ? Fault::Kind::too_far : Fault::Kind::runaway, culprit.atom, -1, infinity, fastest.excess};
  for (std::int64_t i = 0; i < std::ssize(particles.positions) / 3; ++i) {
    const Vector3 apart = internal::add_scaled(vector_of(particles.positions, i), -1, culprit.position);
    const double distance = nearest_image(apart, reduced, basis);
    if (particles.first_id + i == fault.atom || !(distance < fault.distance)) continue;
    fault.neighbor = particles.first_id + i;
    fault.distance = distance;
  }
  return std::ranges::min(comm.all_gather(fault, "the cause of a failure"), {}, &Fault::distance);
}

/// After Alarms::failed on some rank. The ranks that did not raise it may have moved on, and are not asked.
Fault explain_failure(Domain& domain, const ForceView& forces, double closest_allowed) {
  Stream& stream = domain.stream();
  std::vector<Fault> faults;
  if (domain.read_alarms().failed != 0) {
    const HaloView& halo = domain.halo().view();
    internal::DeviceArray<Fault> found("millrace::potential::faults");
    accuse(stream, halo, domain.lists(), forces.force, closest_allowed, found.reserve(halo.owned));
    faults = found.download(stream, halo.owned);
  }
  faults.push_back({Fault::Kind::runaway, 0, -1, infinity, 0});
  return worst_of(domain.communicator().all_gather(worst_of(faults), "the cause of a failure"));
}

/// After Alarms::unruly on some rank.
Fault explain_unruly(const Domain& domain, double fastest_allowed) {
  // Array by array, since gathering the particles would replace a frame that is still on its way.
  HostParticles particles = internal::empty_share(domain.communicator(), domain.total_count());
  particles.cell = domain.cell();
  particles.positions = domain.gather(domain.view().position, 3);
  particles.velocities = domain.gather(domain.view().velocity, 3);
  return most_unruly(domain.communicator(), particles, fastest_allowed);
}

}  // namespace

struct ForceField::Impl {
  Impl(Stream& compute, const Communicator& comm, const std::vector<NepModel>& models, const HostParticles& particles,
       const ForceSettings& chosen)
      : stream(compute),
        settings(chosen),
        domain(stream, comm, shape_of(models, settings), particles),
        pass(ForcePass::make(domain, models, settings)),
        ranks(comm),
        runs_ahead(settings.gpu_schedule && (!on_gpu || ranks.only_enqueues())) {
    pass->prepare();
  }

  /// Those of all ranks, with the fewest evaluations. Waits.
  [[nodiscard]] Alarms alarms() const {
    const Alarms own = domain.read_alarms();
    if (domain.communicator().size() == 1) return own;
    const Region region("millrace::potential::agree_on_alarms", Work::communication());
    std::array<std::int64_t, 4> all{own.stale, own.unruly, own.failed, -own.evaluations};
    domain.communicator().all_reduce(std::span(all), ReduceOp::max, "the other ranks' step");
    return {own.paused, static_cast<int>(all[0]), static_cast<int>(all[1]), static_cast<int>(all[2]), -all[3]};
  }

  std::optional<Fault> fault_of(const Alarms& raised) {
    if (raised.failed != 0) return explain_failure(domain, pass->forces(), settings.closest_allowed);
    if (raised.unruly != 0) return explain_unruly(domain, settings.fastest_allowed);
    return std::nullopt;
  }

  void outdate_graphs() {
    for (Graph* graph : {&whole_step, &first_half, &second_half}) graph->reset();
  }

  /// Follows alarms().
  void rebuild() {
    outdate_graphs();
    domain.rebuild(domain.cell_at_alarms());
    pass->prepare();
    last_interval = std::exchange(since_rebuild, 0);
  }

  void move() {
    before();
    domain.follow(settings.fastest_allowed);
    if (runs_ahead) domain.share_alarms(ranks);
  }

  void push() {
    pass->enqueue(ranks);
    // Before the others move on, so that a failure is explained with the ghosts that caused it.
    if (runs_ahead) domain.share_alarms(ranks);
    after();
  }

  /// Steps past a rebuild are launched in vain, so few are enqueued when the next one is expected.
  [[nodiscard]] std::int64_t steps_ahead() const {
    return std::clamp<std::int64_t>(std::abs(last_interval - since_rebuild) / 2, 4, 64);
  }

  /// Enqueues whole steps if it may run ahead, or else the first half of one. Returns how many it began.
  std::int64_t begin_steps(std::int64_t most) {
    if (!runs_ahead) {
      first_half.run(stream, [&] { move(); });
      return 1;
    }
    const std::int64_t count = std::min(most, steps_ahead());
    for (std::int64_t step = 0; step < count; ++step) {
      whole_step.run(stream, [&] {
        move();
        push();
      });
    }
    return count;
  }

  Advance advance(std::int64_t steps) {
    domain.clear_alarms();
    std::int64_t before_alarms = 0;  // Steps that the alarms no longer count.
    for (std::int64_t begun = 0;;) {
      const std::int64_t more = begun < steps ? begin_steps(steps - begun) : 0;
      const Alarms raised = alarms();
      const std::int64_t done = before_alarms + raised.evaluations;
      if (std::optional<Fault> fault = fault_of(raised)) return {done, fault};
      const std::int64_t now_begun = raised.stale != 0 ? done + 1 : begun + more;
      since_rebuild += now_begun - begun;
      begun = now_begun;
      if (done == steps) return {done, std::nullopt};
      if (raised.stale != 0) {
        try {
          rebuild();
        } catch (const RunError& error) {  // A limit of the domain, which all ranks meet together.
          return {done, std::nullopt, error.what()};
        }
        before_alarms = done;
      }
      if (raised.stale != 0 || !runs_ahead) second_half.run(stream, [&] { push(); });
    }
  }

  Stream& stream;
  ForceSettings settings;
  Domain domain;
  std::unique_ptr<ForcePass> pass;
  DeviceCollectives ranks;
  /// Without NCCL the host takes part in every step of several ranks, and a processor has no queue to keep full.
  bool runs_ahead;
  std::function<void()> before = [] {}, after = [] {};
  Graph whole_step, first_half, second_half;
  std::int64_t since_rebuild = 0, last_interval = 0;
};

ForceField::ForceField(Stream& stream, const Communicator& comm, std::span<const NepModel> models,
                       const std::vector<int>& elements, const HostParticles& particles, const ForceSettings& settings)
    : impl_(std::make_unique<Impl>(stream, comm, subsets_of(models, elements), particles, settings)) {}
ForceField::~ForceField() = default;

const Domain& ForceField::domain() const { return impl_->domain; }
bool ForceField::runs_ahead() const { return impl_->runs_ahead; }
bool ForceField::is_driven() const { return impl_->settings.drive != Vector3{}; }
bool ForceField::is_first_model() const { return !is_driven() && !impl_->settings.averages; }
ForceView ForceField::forces() const { return impl_->pass->forces(); }

std::optional<Fault> ForceField::evaluate() {
  impl_->domain.clear_alarms();
  impl_->domain.follow(ForceSettings{}.fastest_allowed);  // Too long a move is the fault of the step that makes it.
  const Alarms raised = impl_->alarms();
  if (raised.unruly != 0) return impl_->fault_of(raised);
  if (raised.stale != 0) impl_->rebuild();
  impl_->pass->enqueue(impl_->ranks);
  return impl_->fault_of(impl_->alarms());
}

ForceView ForceField::evaluate_model(int model) { return impl_->pass->enqueue_aside(model); }

void ForceField::set_step(std::function<void()> before, std::function<void()> after) {
  impl_->stream.fence();
  impl_->outdate_graphs();
  impl_->before = std::move(before);
  impl_->after = std::move(after);
}

Advance ForceField::advance(std::int64_t steps) { return impl_->advance(std::max<std::int64_t>(steps, 0)); }

}  // namespace millrace::potential::detail
