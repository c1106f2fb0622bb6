#include "core/particles/neighbor_list.hpp"

#include <numeric>

#include "core/error.hpp"
#include "core/particles/primitives.hpp"
#include "core/text.hpp"

namespace millrace::internal {
namespace {

/// Calls `body(rank, shift)` for each ghost of the particle at a position.
template <class Body>
KOKKOS_FORCEINLINE_FUNCTION void for_each_ghost(const Slabs& slabs, const double* position, double radius,
                                                const Body& body) {
  const SlabReach reach(slabs, position, radius);
  int at[3];
  for (at[2] = reach.first[2]; at[2] <= reach.last[2]; ++at[2]) {
    for (at[1] = reach.first[1]; at[1] <= reach.last[1]; ++at[1]) {
      for (at[0] = reach.first[0]; at[0] <= reach.last[0]; ++at[0]) {
        if (at[0] == reach.home[0] && at[1] == reach.home[1] && at[2] == reach.home[2]) continue;
        int slab[3], shift[3];
        for (int axis = 0; axis < 3; ++axis) {
          const int count = slabs.counts[axis];
          slab[axis] = (at[axis] % count + count) % count;
          shift[axis] = (slab[axis] - at[axis]) / count;
        }
        body(slabs.rank(slab), shift);
      }
    }
  }
}

void count_ghosts(Stream& stream, const ParticleArrays& particles, const Slabs& slabs, double radius,
                  std::int64_t* of_rank, int* of_particle) {
  parallel_for(
      "millrace::particles::count_ghosts", stream, particles.count + 1, KOKKOS_LAMBDA(std::int64_t i) {
        of_particle[i] = 0;
        if (i == particles.count) return;
        for_each_ghost(slabs, particles.reference + 3 * i, radius, [&](int rank, const int* /*shift*/) {
          count_up(of_rank + rank);
          ++of_particle[i];
        });
      });
}

void make_ghosts(Stream& stream, const ParticleArrays& particles, const Slabs& slabs, double radius,
                 const Demand* demand, std::int64_t* next_slots, const HaloView& view, Ghost* ghosts) {
  parallel_for(
      "millrace::particles::make_ghosts", stream, particles.count, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand != nullptr && demand->unmet != 0) return;
        const Site site{{}, particles.type[i], static_cast<int>(particles.id[i])};
        view.sites[i] = site;
        int next = view.ghost_begin[i];
        for_each_ghost(slabs, particles.reference + 3 * i, radius, [&](int rank, const int* shift) {
          const auto slot = static_cast<int>(count_up(next_slots + rank));
          ghosts[next++] = Ghost{slot, {shift[0], shift[1], shift[2]}};
          view.sites[slot] = site;
        });
        double cell[9];
        for (int k = 0; k < 9; ++k) cell[k] = slabs.basis.vectors[k / 3][k % 3];
        view.place(i, particles.reference + 3 * i, cell);
      });
}

/// A lone rank's count of ghosts becomes the first one's slot.
void demand_sites(Stream& stream, const Capacity& capacity, int owned, std::int64_t* counter) {
  Demand* const demand = capacity.demand();
  const int most = capacity.sites();
  parallel_for(
      "millrace::particles::demand_sites", stream, 1, KOKKOS_LAMBDA(std::int64_t) {
        demand->sites = owned + *counter;
        if (demand->sites > most) demand->unmet = 1;
        *counter = owned;
      });
}

void require_few_images(const CellBasis& basis, double radius) {
  const double images = basis.images_within(radius);
  if (images <= most_images) return;
  throw RunError(concat("the cell is too thin or too skewed: a radius of ", radius, " reaches ", std::round(images),
                        " of its images, and the limit is ", most_images));
}

/// One for each peer with a count, from slot `first` on.
template <class T>
std::vector<Message> messages_of(const std::vector<std::int64_t>& counts, T* values, std::int64_t first, int width) {
  std::vector<Message> messages;
  for (int peer = 0; peer < static_cast<int>(counts.size()); first += counts[peer++]) {
    if (counts[peer] > 0) messages.push_back({peer, values + first * width, counts[peer] * width * sizeof(T)});
  }
  return messages;
}

/// Counts every neighbour and stores those that fit.
void search(Stream& stream, const HaloView& halo, const BinView* sorted, int types, double radius, const ListView& list,
            Demand* demand) {
  parallel_for(
      "millrace::particles::search", stream, halo.owned, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand->unmet != 0) return;
        const BinView bins = *sorted;
        const Site center = halo.sites[i];
        int* const entries = list.of(i);
        const int last = list.rows - 1;
        const double square = radius * radius;
        int count = 0;
        bins.for_each_candidate(center, types, [&](int candidate) {
          const int site = bins.index[candidate];
          const int near =
              static_cast<int>(squared_distance(center, bins.sorted[candidate]) < square) & static_cast<int>(site != i);
          // A processor would mispredict the branch, so it stores misses too and overwrites them.
          if (!on_gpu || near != 0) entries[(count < last ? count : last) * ListView::stride] = site;
          count += near;
        });
        list.counts[i] = count;
        if (count > last) Kokkos::atomic_fetch_max(&demand->neighbors, count);
      });
  parallel_for(
      "millrace::particles::check_lists", stream, 1, KOKKOS_LAMBDA(std::int64_t) {
        if (demand->neighbors > 0) demand->unmet = 1;
      });
}

void connect(std::optional<Channel>& channel, const Communicator& comm, const std::vector<Message>& sends,
             const std::vector<Message>& receives, const char* label) {
  if (channel) return channel->redirect(sends, receives);
  channel.emplace(comm, sends, receives, label);
}

}  // namespace

void Halo::build(Stream& stream, const Communicator& comm, const ParticleArrays& particles, const Slabs& slabs,
                 Capacity& capacity, double radius, int sum_width, int shared_width) {
  sum_width_ = sum_width;
  shared_width_ = shared_width;
  require_few_images(slabs.basis, radius);
  const auto count = [&] {
    fill<std::int64_t>(stream, counters_.reserve(comm.size()), comm.size(), 0);
    count_ghosts(stream, particles, slabs, radius, counters_.data(), ghost_begin_.reserve(particles.count + 1));
  };
  if (comm.size() > 1) {
    count();
    return build_among_ranks(stream, comm, particles, slabs, radius);
  }
  capacity.fit(stream, radius, [&] {
    count();
    demand_sites(stream, capacity, particles.count, counters_.data());
    if (capacity.sites() == 0) return;
    lay_out(particles, capacity.sites(), capacity.sites(), capacity.sites());
    fill_slots(stream, particles, slabs, radius, capacity.demand());
  });
  if (!capacity.is_fitting()) trim(capacity);
}

void Halo::trim(const Capacity& capacity) {
  view_.local = view_.site_count = view_.slot_count = static_cast<int>(capacity.found().sites);
}

void Halo::lay_out(const ParticleArrays& particles, std::int64_t local, std::int64_t sites, std::int64_t slots) {
  view_ = {.owned = particles.count,
           .local = static_cast<int>(local),
           .site_count = static_cast<int>(sites),
           .slot_count = static_cast<int>(slots),
           .sites = sites_.reserve(slots),
           .sums = sums_.reserve(slots * sum_width_),
           .shared = shared_.reserve(slots * shared_width_),
           .ghost_begin = ghost_begin_.data(),
           .ghosts = ghosts_.reserve((local - particles.count) + (slots - sites))};
}

void Halo::fill_slots(Stream& stream, const ParticleArrays& particles, const Slabs& slabs, double radius,
                      const Demand* demand) {
  exclusive_scan(stream, ghost_begin_.data(), particles.count + 1);
  make_ghosts(stream, particles, slabs, radius, demand, counters_.data(), view_, ghosts_.data());
  fill(stream, view_.sums, std::int64_t{view_.slot_count} * sum_width_, 0.0);
  fill(stream, view_.shared, std::int64_t{view_.slot_count} * shared_width_, 0.0);
}

void Halo::build_among_ranks(Stream& stream, const Communicator& comm, const ParticleArrays& particles,
                             const Slabs& slabs, double radius) {
  const int ranks = comm.size(), me = comm.rank();
  std::vector<std::int64_t> outgoing = counters_.download(stream, ranks);
  const std::int64_t local = particles.count + std::exchange(outgoing[me], 0);
  const std::vector<std::int64_t> incoming = comm.all_to_all(outgoing, "the counts of ghosts");
  const std::int64_t sites = std::accumulate(incoming.begin(), incoming.end(), local);
  const std::int64_t slots = std::accumulate(outgoing.begin(), outgoing.end(), sites);
  require_few_sites(comm.all_reduce(slots, ReduceOp::max, "the counts of ghosts"));

  lay_out(particles, local, sites, slots);
  std::vector<std::int64_t> first_slots(ranks);
  std::exclusive_scan(outgoing.begin(), outgoing.end(), first_slots.begin(), sites);
  first_slots[me] = particles.count;
  counters_.upload(stream, first_slots);
  fill_slots(stream, particles, slabs, radius, nullptr);
  connect(sending_, comm, messages_of(outgoing, view_.sites, sites, 1), messages_of(incoming, view_.sites, local, 1),
          "ghosts");
  if (sum_width_ > 0) {
    connect(summing_, comm, messages_of(incoming, view_.sums, local, sum_width_),
            messages_of(outgoing, view_.sums, sites, sum_width_), "sums of ghosts");
  }
  if (shared_width_ > 0) {
    connect(sharing_, comm, messages_of(outgoing, view_.shared, sites, shared_width_),
            messages_of(incoming, view_.shared, local, shared_width_), "values of ghosts");
  }
  start_sending(stream);
  finish_sending(stream);
  stream.fence();
}

void Halo::place(Stream& stream, const double* positions, const double* cell) const {
  const HaloView view = view_;
  parallel_for(
      "millrace::particles::place", stream, view.owned,
      KOKKOS_LAMBDA(std::int64_t i) { view.place(i, positions + 3 * i, cell); });
}

void Halo::start_sending(Stream& stream) {
  if (sending_) sending_->start(stream);
}

void Halo::finish_sending(Stream& stream) {
  if (sending_) sending_->finish(stream);
}

void Halo::start_returning(Stream& stream) {
  if (summing_) summing_->start(stream);
}

void Halo::finish_returning(Stream& stream) {
  if (summing_) summing_->finish(stream);
}

void Halo::spread(Stream& stream, const double* values, int width) {
  const HaloView view = view_;
  const std::int64_t count = shared_width_;
  parallel_for(
      "millrace::particles::spread", stream, view.owned, KOKKOS_LAMBDA(std::int64_t i) {
        for (int k = 0; k < count; ++k) {
          const double value = view.shared[i * count + k] = values[i * width + k];
          for (int ghost = view.ghost_begin[i]; ghost < view.ghost_begin[i + 1]; ++ghost) {
            view.shared[view.ghosts[ghost].slot * count + k] = value;
          }
        }
      });
  if (!sharing_) return;
  sharing_->start(stream);
  sharing_->finish(stream);
}

void VerletList::build(Stream& stream, const HaloView& halo, const std::int64_t* sites, int types, double radius,
                       Bins& bins, Capacity& capacity) {
  const std::size_t padded = (halo.owned + ListView::stride - 1) / ListView::stride * ListView::stride;
  capacity.fit(stream, radius, [&] {
    const BinView* const sorted =
        bins.sort(stream, capacity, halo.sites, halo.site_count, sites, types, radius, search_reach(types));
    view_ = {capacity.rows(), counts_.reserve(padded), entries_.reserve(padded * capacity.rows())};
    search(stream, halo, sorted, types, radius, view_, capacity.demand());
  });
}

}  // namespace millrace::internal
