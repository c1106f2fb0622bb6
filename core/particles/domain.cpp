#include "core/particles/domain.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/particles/neighbor_list.hpp"
#include "core/particles/primitives.hpp"
#include "core/text.hpp"

namespace millrace::internal {
namespace {

bool is_usable(const Cell& cell) {
  for (const Vector3& vector : cell.vectors) {
    if (!(dot(vector, vector) < Domain::farthest * Domain::farthest)) return false;
  }
  return cell.is_regular();
}

void validate(const HostParticles& particles, const DomainShape& shape) {
  const auto count = static_cast<std::size_t>(particles.count());
  if (particles.total < 1 || particles.total > most_sites) {
    throw InputError(concat("there are ", particles.total, " particles; there must be from 1 to ", most_sites));
  }
  const auto fits = [&](const auto& values, int width) { return values.empty() || values.size() == count * width; };
  if (particles.masses.size() != count || particles.positions.size() != 3 * count || !fits(particles.velocities, 3) ||
      !fits(particles.images, 3) || !fits(particles.reference_positions, 3) || !fits(particles.extras, shape.extras)) {
    throw InputError("the particles' arrays differ in length");
  }
  for (const int type : particles.types) {
    if (type < 0 || type >= shape.types) throw InputError(concat("a particle has the unknown type ", type));
  }
  if (!is_usable(particles.cell) || (!particles.reference_positions.empty() && !is_usable(particles.reference_cell))) {
    throw InputError(concat("the cell's periodic vectors must be independent, and shorter than ", Domain::farthest));
  }
  for (const std::vector<double>* positions : {&particles.positions, &particles.reference_positions}) {
    for (std::size_t i = 0; i < positions->size(); ++i) {
      if (std::abs((*positions)[i]) < Domain::farthest) continue;
      throw InputError(concat("particle ", particles.first_id + i / 3 + 1, " has the coordinate ", (*positions)[i],
                              "; the limit is ", Domain::farthest));
    }
  }
}

/// What all ranks must agree on.
struct Outline {
  std::int64_t count;
  Cell cell, reference_cell;
  bool resumed;
};

Outline outline_of(const Communicator& comm, const HostParticles& particles, const DomainShape& shape) {
  comm.fail_together([&] { validate(particles, shape); });
  // Rank 0 has the first id, so its share is never empty.
  Outline outline{particles.total, particles.cell, particles.reference_cell, !particles.reference_positions.empty()};
  comm.broadcast(std::as_writable_bytes(std::span(&outline, 1)));
  return outline;
}

void wrap(Stream& stream, const ParticleArrays& particles, const CellBasis& basis) {
  parallel_for(
      "millrace::particles::wrap", stream, particles.count, KOKKOS_LAMBDA(std::int64_t i) {
        double* const position = particles.position + 3 * i;
        double images[3];
        for (int k = 0; k < 3; ++k) images[k] = basis.periodic[k] ? ::floor(basis.fraction(position, k)) : 0;
        for (int axis = 0; axis < 3; ++axis) {
          for (int k = 0; k < 3; ++k) position[axis] -= images[k] * basis.vectors[k][axis];
          particles.reference[3 * i + axis] = position[axis];
          particles.image[3 * i + axis] += static_cast<int>(images[axis]);
        }
      });
}

/// A pair that was beyond cutoff plus skin is now at least the least stretch times that apart, less what its particles
/// have moved apart from the cell's own deformation.
struct Follow {
  /// On a processor, a task's particles share the work on the cell.
  static constexpr int per_task = on_gpu ? 1 : 64;

  ParticleArrays particles;
  HaloView halo;
  CellBasis reference_cell;
  const double* cell;
  double cutoff, skin, fastest;
  Alarms* alarms;

  KOKKOS_FUNCTION void operator()(std::int64_t task) const {
    const Deformation deformation(reference_cell, cell);
    const double allowed = 0.5 * (deformation.least_stretch() * (cutoff + skin) - cutoff);
    for (std::int64_t i = task * per_task; i < (task + 1) * per_task && i < particles.count; ++i) {
      const double *const x = particles.position + 3 * i, *const from = particles.reference + 3 * i;
      double moved = 0, speed = 0;
      bool within = true;
      for (int axis = 0; axis < 3; ++axis) {
        const double* const row = deformation.matrix[axis];
        const double step = x[axis] - (row[0] * from[0] + row[1] * from[1] + row[2] * from[2]);
        moved += step * step;
        speed += particles.velocity[3 * i + axis] * particles.velocity[3 * i + axis];
        within = within && ::fabs(x[axis]) < Domain::farthest;
      }
      halo.place(i, x, cell);
      if (!(allowed >= 0 && moved <= allowed * allowed)) alarms->paused = alarms->stale = 1;
      if (!(within && speed <= fastest * fastest)) alarms->paused = alarms->unruly = 1;
    }
  }
};

void count_pairs(Stream& stream, const HaloView& halo, const BinView* view, int types, double radius, int bins,
                 int copies, std::int64_t* counts) {
  parallel_for(
      "millrace::particles::count_pairs", stream, halo.owned, KOKKOS_LAMBDA(std::int64_t i) {
        const BinView sorted = *view;
        const Site center = halo.sites[i];
        std::int64_t* const own = counts + (i * copies / halo.owned * types + center.type) * types * bins;
        sorted.for_each_candidate(center, types, [&](int candidate) {
          const Site other = sorted.sorted[candidate];
          const double square = squared_distance(center, other);
          if (square >= radius * radius || sorted.index[candidate] == i) return;
          const int bin = static_cast<int>(::sqrt(square) * (bins / radius));
          if (bin < bins) count_up(own + other.type * bins + bin);
        });
      });
}

/// Side by side, so that one copy brings both.
struct Status {
  Alarms alarms;
  double cell[9];
};

}  // namespace

struct Domain::Impl {
  Impl(Stream& compute, const Communicator& ranks, const DomainShape& of_shape, const HostParticles& particles)
      : stream(compute),
        comm(ranks.duplicate()),
        shape(of_shape),
        outline(outline_of(comm, particles, shape)),
        store(stream, comm, shape.extras, particles) {
    fill(stream, status.reserve(1), 1, Status{});
    stream.copy_bytes(cell(), outline.cell.vectors.data(), sizeof(outline.cell.vectors));
    stream.fence();
    if (!outline.resumed) take_reference(outline.cell);
    try {
      arrange();
    } catch (const RunError& error) {
      throw InputError(error.what());
    }
  }

  [[nodiscard]] double* cell() const { return status.data()->cell; }

  /// Waits.
  [[nodiscard]] std::pair<Alarms, Cell> read_status() const {
    const Status now = fetch(stream, status.data());
    Cell current = outline.cell;
    for (int k = 0; k < 9; ++k) current.vectors[k / 3][k % 3] = now.cell[k];
    return {now.alarms, current};
  }

  void take_reference(const Cell& now) {
    outline.reference_cell = now;
    if (!is_usable(outline.reference_cell)) throw RunError("the cell has collapsed or grown without bound");
    wrap(stream, store.arrays(), basis_of(outline.reference_cell));
  }

  /// Reads nothing but the reference positions and the reference cell.
  void arrange() {
    const double radius = shape.cutoff + shape.skin;
    slabs = decomposition.divide(stream, comm, basis_of(outline.reference_cell), store.arrays().reference,
                                 store.arrays().count, radius);
    groups = store.arrange(slabs, radius, shape.types, bins, capacity);
    halo.build(stream, comm, store.arrays(), slabs, capacity, radius, shape.sum_width, shape.shared_width);
    const std::int64_t* const sites = capacity.is_fitting() ? &capacity.demand()->sites : nullptr;
    comm.fail_together([&] { list.build(stream, halo.view(), sites, shape.types, radius, bins, capacity); });
  }

  /// Several ranks need the counts on the host for their messages, and so fit each step by itself.
  void arrange_again() {
    if (comm.size() > 1) return arrange();
    capacity.fit(stream, shape.cutoff + shape.skin, [&] { arrange(); });
    halo.trim(capacity);
  }

  Stream& stream;
  Communicator comm;
  DomainShape shape;
  Outline outline;
  ParticleStore store;
  DeviceArray<Status> status{"millrace::particles::status"};
  Cell cell_at_alarms;
  Capacity capacity;
  Decomposition decomposition;
  Slabs slabs{};
  Bins bins;
  Halo halo;
  VerletList list;
  std::vector<int> groups;
  std::int64_t rebuilds = 0;
  std::pair<Cell, Cell> gathered_cells;  // the current one and the reference
};

Domain::Domain(Stream& stream, const Communicator& comm, const DomainShape& shape, const HostParticles& particles)
    : impl_(std::make_unique<Impl>(stream, comm, shape, particles)) {}
Domain::~Domain() = default;

ParticleView Domain::view() const {
  const ParticleArrays& own = impl_->store.arrays();
  return {own.count,    own.extras, own.id,    own.type,      own.mass,         own.position,
          own.velocity, own.image,  own.extra, impl_->cell(), &alarms()->paused};
}

std::int64_t Domain::total_count() const { return impl_->outline.count; }
std::int64_t Domain::rebuilds() const { return impl_->rebuilds; }
Cell Domain::cell() const { return impl_->read_status().second; }
const Cell& Domain::cell_at_alarms() const { return impl_->cell_at_alarms; }
Alarms* Domain::alarms() const { return &impl_->status.data()->alarms; }
Halo& Domain::halo() { return impl_->halo; }
const ListView& Domain::lists() const { return impl_->list.view(); }
const std::vector<int>& Domain::groups() const { return impl_->groups; }
Stream& Domain::stream() const { return impl_->stream; }
const Communicator& Domain::communicator() const { return impl_->comm; }
const DomainShape& Domain::shape() const { return impl_->shape; }

HostParticles Domain::gather() const {
  start_gather(impl_->store.arrays().reference, 3);
  Download download = finish_gather();
  HostParticles particles = download.order.bring(std::move(download.particles), shape().extras);
  particles.reference_positions = download.order.bring(download.values, 3);
  return particles;
}

void Domain::start_gather(const double* values, int width) const {
  impl_->gathered_cells = {cell(), impl_->outline.reference_cell};
  impl_->store.start_gather(values, width);
}

Download Domain::finish_gather() const {
  const Region region("millrace::particles::gather", Work::copy());
  Download download = impl_->store.finish_gather(total_count());
  std::tie(download.particles.cell, download.particles.reference_cell) = impl_->gathered_cells;
  return download;
}

std::vector<double> Domain::gather(const double* values, int width) const {
  const Region region("millrace::particles::gather", Work::copy());
  const ParticleView own = view();
  std::vector<std::int64_t> ids(own.count);
  std::vector<double> mine(ids.size() * width);
  stream().copy_bytes(ids.data(), own.id, ids.size() * sizeof(std::int64_t));
  stream().copy_bytes(mine.data(), values, mine.size() * sizeof(double));
  stream().fence();
  return IdOrder(impl_->comm, total_count(), ids).bring(mine, width);
}

void Domain::follow(double fastest_allowed) {
  const ParticleArrays& own = impl_->store.arrays();
  const HaloView& halo = impl_->halo.view();
  const int placed = halo.slot_count - (halo.site_count - halo.local);
  const Region region("millrace::particles::follow", stream(),
                      Work::flops<double>(32.0 * own.count, 72.0 * own.count + 24.0 * placed));
  parallel_for(
      "millrace::particles::follow", stream(), (own.count + Follow::per_task - 1) / Follow::per_task,
      Follow{own, halo, impl_->slabs.basis, impl_->cell(), shape().cutoff, shape().skin, fastest_allowed, alarms()});
}

void Domain::rebuild(const Cell& now) {
  const Region region("millrace::particles::rebuild", stream());
  impl_->take_reference(now);
  impl_->arrange_again();
  fill(stream(), alarms(), 1, Alarms{});
  ++impl_->rebuilds;
}

void Domain::clear_alarms() {
  fill(stream(), alarms(), 1, Alarms{});
  stream().fence();
}

Alarms Domain::read_alarms() const {
  Alarms raised{};
  std::tie(raised, impl_->cell_at_alarms) = impl_->read_status();
  return raised;
}

void Domain::share_alarms(DeviceCollectives& ranks) {
  ranks.all_reduce(stream(), std::span(reinterpret_cast<int*>(alarms()), Alarms::shared), ReduceOp::max);
}

void Domain::surround(Halo& halo, Capacity& capacity, double radius) const {
  const Cell now = cell();
  double vectors[9];
  for (int k = 0; k < 9; ++k) vectors[k] = now.vectors[k / 3][k % 3];
  // While the lists hold, no pair within the radius was farther apart than this at the last rebuild.
  const double beyond =
      std::max(0.0, radius - shape().cutoff) / Deformation(impl_->slabs.basis, vectors).least_stretch();
  halo.build(stream(), impl_->comm, impl_->store.arrays(), impl_->slabs, capacity,
             shape().cutoff + shape().skin + beyond, 0);
  halo.place(stream(), view().position, view().cell);
  halo.start_sending(stream());
  halo.finish_sending(stream());
  stream().fence();
}

struct PairHistogram::Impl {
  double radius = 0;
  int bins = 0;
  Halo halo;
  Bins sorter;
  Capacity capacity;
  DeviceArray<std::int64_t> counts{"millrace::particles::pair_counts"};
};

PairHistogram::PairHistogram(double radius, int bins) : impl_(std::make_unique<Impl>()) {
  impl_->radius = radius;
  impl_->bins = bins;
}
PairHistogram::~PairHistogram() = default;

std::vector<std::int64_t> PairHistogram::count(const Domain& domain) {
  Stream& stream = domain.stream();
  const Region region("millrace::particles::pair_histogram", stream);
  const int types = domain.shape().types;
  const std::int64_t size = std::int64_t{types} * types * impl_->bins;
  // Threads that count in different copies do not fight over cache lines.
  const auto copies = static_cast<int>(std::clamp<std::int64_t>((1 << 17) / size, 1, 64));
  domain.surround(impl_->halo, impl_->capacity, impl_->radius);
  const HaloView& halo = impl_->halo.view();
  domain.communicator().fail_together([&] {
    const BinView* sorted = nullptr;
    impl_->capacity.fit(stream, impl_->radius, [&] {
      sorted = impl_->sorter.sort(stream, impl_->capacity, halo.sites, halo.site_count, nullptr, types, impl_->radius,
                                  search_reach(types));
    });
    fill<std::int64_t>(stream, impl_->counts.reserve(copies * size), copies * size, 0);
    count_pairs(stream, halo, sorted, types, impl_->radius, impl_->bins, copies, impl_->counts.data());
  });
  std::vector<std::int64_t> counts = impl_->counts.download(stream, copies * size);
  for (std::int64_t i = size; i < copies * size; ++i) counts[i % size] += counts[i];
  counts.resize(size);
  domain.communicator().all_reduce(std::span(counts), ReduceOp::sum, "the counts of pairs");
  return counts;
}

}  // namespace millrace::internal
