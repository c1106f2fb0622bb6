#include "core/particles/detail/particle_store.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/particles/primitives.hpp"

namespace millrace::internal {
namespace {

/// A particle on its way is a row of doubles, which hold its integers exactly.
enum Word : int {
  id_word = 0,
  type_word = 1,
  mass_word = 2,
  image_word = 3,
  position_word = 6,
  velocity_word = 9,
  reference_word = 12,
  extra_word = 15
};

KOKKOS_FUNCTION void pack(const ParticleArrays& arrays, std::int64_t i, double* record) {
  record[id_word] = static_cast<double>(arrays.id[i]);
  record[type_word] = arrays.type[i];
  record[mass_word] = arrays.mass[i];
  for (int axis = 0; axis < 3; ++axis) {
    record[image_word + axis] = arrays.image[3 * i + axis];
    record[position_word + axis] = arrays.position[3 * i + axis];
    record[velocity_word + axis] = arrays.velocity[3 * i + axis];
    record[reference_word + axis] = arrays.reference[3 * i + axis];
  }
  for (int k = 0; k < arrays.extras; ++k) record[extra_word + k] = arrays.extra[i * arrays.extras + k];
}

void pack_all(Stream& stream, const ParticleArrays& arrays, double* records) {
  parallel_for(
      "millrace::particles::pack", stream, arrays.count,
      KOKKOS_LAMBDA(std::int64_t i) { pack(arrays, i, records + i * (extra_word + arrays.extras)); });
}

/// Advances the counter of each particle's owner and, given records, packs the particle where that counter stood.
void deal(Stream& stream, const ParticleArrays& arrays, const Slabs& slabs, std::int64_t* counters, double* records) {
  parallel_for(
      "millrace::particles::deal", stream, arrays.count, KOKKOS_LAMBDA(std::int64_t i) {
        const int owner = slabs.rank(SlabReach(slabs, arrays.reference + 3 * i, 0).home);
        const std::int64_t place = count_up(counters + owner);
        if (records != nullptr) pack(arrays, i, records + place * (extra_word + arrays.extras));
      });
}

void unpack_all(Stream& stream, const double* records, const BinView* order, const Demand* demand,
                const ParticleArrays& arrays) {
  parallel_for(
      "millrace::particles::unpack", stream, arrays.count, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand != nullptr && demand->unmet != 0) return;
        const double* const record = records + (order != nullptr ? order->index[i] : i) * (extra_word + arrays.extras);
        arrays.id[i] = static_cast<std::int64_t>(record[id_word]);
        arrays.type[i] = static_cast<int>(record[type_word]);
        arrays.mass[i] = record[mass_word];
        for (int axis = 0; axis < 3; ++axis) {
          arrays.image[3 * i + axis] = static_cast<int>(record[image_word + axis]);
          arrays.position[3 * i + axis] = record[position_word + axis];
          arrays.velocity[3 * i + axis] = record[velocity_word + axis];
          arrays.reference[3 * i + axis] = record[reference_word + axis];
        }
        for (int k = 0; k < arrays.extras; ++k) arrays.extra[i * arrays.extras + k] = record[extra_word + k];
      });
}

/// Sites whose type is the particle's group.
void make_keys(Stream& stream, const double* records, std::int64_t words, int count, const Slabs& slabs, double radius,
               int types, Site* keys) {
  parallel_for(
      "millrace::particles::sort_keys", stream, count, KOKKOS_LAMBDA(std::int64_t i) {
        const double *const record = records + i * words, *const x = record + reference_word;
        const int first_group = SlabReach(slabs, x, radius).meets_other_ranks(slabs) ? types : 0;
        keys[i] = Site{{x[0], x[1], x[2]}, first_group + static_cast<int>(record[type_word]), 0};
      });
}

void find_groups(Stream& stream, const BinView* bins, int groups, std::int64_t* begins) {
  parallel_for(
      "millrace::particles::find_groups", stream, groups + 1,
      KOKKOS_LAMBDA(std::int64_t group) { begins[group] = bins->begin[group * bins->bins_per_type()]; });
}

std::vector<double> records_of(const HostParticles& particles, int extras) {
  const std::size_t words = extra_word + extras;
  std::vector<double> records(particles.count() * words);
  for (std::int64_t i = 0; i < particles.count(); ++i) {
    records[i * words + id_word] = static_cast<double>(particles.first_id + i);
  }
  const auto put = [&](const auto& values, int word, int width) {
    for (std::size_t i = 0; i < values.size(); ++i) records[i / width * words + word + i % width] = values[i];
  };
  put(particles.types, type_word, 1);
  put(particles.masses, mass_word, 1);
  put(particles.images, image_word, 3);
  put(particles.positions, position_word, 3);
  put(particles.velocities, velocity_word, 3);
  put(particles.reference_positions, reference_word, 3);
  put(particles.extras, extra_word, extras);
  return records;
}

}  // namespace

std::size_t ParticleStore::words() const { return extra_word + arrays_.extras; }

ParticleStore::ParticleStore(Stream& stream, Communicator comm, int extras, const HostParticles& particles)
    : stream_(stream), comm_(std::move(comm)) {
  arrays_.extras = extras;
  const std::vector<double> records = records_of(particles, extras);
  records_.upload(stream, records);
  unpack(static_cast<int>(particles.count()), nullptr, nullptr);
  stream_.fence();
}

void ParticleStore::unpack(int count, const BinView* order, const Demand* demand) {
  const auto size = static_cast<std::size_t>(count);
  arrays_.count = count;
  arrays_.id = ids_.reserve(size);
  arrays_.type = integers_.reserve(4 * size);
  arrays_.image = arrays_.type + size;
  arrays_.mass = reals_.reserve((10 + arrays_.extras) * size);
  arrays_.position = arrays_.mass + size;
  arrays_.velocity = arrays_.position + 3 * size;
  arrays_.reference = arrays_.velocity + 3 * size;
  arrays_.extra = arrays_.reference + 3 * size;
  unpack_all(stream_, records_.data(), order, demand, arrays_);
}

int ParticleStore::migrate(const Slabs& slabs) {
  gathered_.wait();  // A download may still read the records.
  const int ranks = comm_.size(), me = comm_.rank();
  if (ranks == 1) {
    pack_all(stream_, arrays_, records_.reserve(arrays_.count * words()));
    return arrays_.count;
  }
  fill<std::int64_t>(stream_, counters_.reserve(ranks), ranks, 0);
  deal(stream_, arrays_, slabs, counters_.data(), nullptr);
  std::vector<std::int64_t> leaving = counters_.download(stream_, ranks);
  const std::int64_t staying = std::exchange(leaving[me], 0);
  const std::vector<std::int64_t> arriving = comm_.all_to_all(leaving, "the other ranks' particles");
  const std::int64_t count = std::accumulate(arriving.begin(), arriving.end(), staying);

  // Those that stay come first, and those that arrive replace the rest.
  std::vector<std::int64_t> places(ranks);
  std::exclusive_scan(leaving.begin(), leaving.end(), places.begin(), staying);
  places[me] = 0;
  double* const records = records_.reserve(std::max<std::int64_t>(count, arrays_.count) * words());
  deal(stream_, arrays_, slabs, counters_.upload(stream_, places), records);
  std::vector<double> outbox((arrays_.count - staying) * words()), inbox((count - staying) * words());
  stream_.copy_bytes(outbox.data(), records + staying * words(), outbox.size() * sizeof(double));
  stream_.fence();

  Requests requests;
  for (std::size_t peer = 0, sent = 0, received = 0; peer < leaving.size(); ++peer) {
    const auto in = std::span(inbox).subspan(received, arriving[peer] * words());
    const auto out = std::span(outbox).subspan(sent, leaving[peer] * words());
    if (!in.empty()) comm_.receive(std::as_writable_bytes(in), static_cast<int>(peer), 0, requests);
    if (!out.empty()) comm_.send(std::as_bytes(out), static_cast<int>(peer), 0, requests);
    received += in.size();
    sent += out.size();
  }
  requests.wait("migrating particles");
  stream_.copy_bytes(records + staying * words(), inbox.data(), inbox.size() * sizeof(double));
  stream_.fence();
  return static_cast<int>(count);
}

const std::vector<int>& ParticleStore::arrange(const Slabs& slabs, double radius, int types, Bins& bins,
                                               Capacity& capacity) {
  const int count = migrate(slabs), groups = 2 * types;
  make_keys(stream_, records_.data(), static_cast<std::int64_t>(words()), count, slabs, radius, types,
            keys_.reserve(count));
  const BinView* sorted = nullptr;
  comm_.fail_together([&] {
    capacity.fit(stream_, radius,
                 [&] { sorted = bins.sort(stream_, capacity, keys_.data(), count, nullptr, groups, radius, 1); });
  });
  unpack(count, sorted, capacity.demand());
  if (comm_.size() == 1 && !groups_.empty()) return groups_;  // No particle changes its type.
  find_groups(stream_, sorted, groups, counters_.reserve(groups + 1));
  const std::vector<std::int64_t> begins = counters_.download(stream_, groups + 1);
  groups_.assign(begins.begin(), begins.end());
  return groups_;
}

template <class Visit>
void ParticleStore::for_each_gathered(const double* values, const Visit& visit) {
  const auto count = static_cast<std::size_t>(gathered_count_);
  visit(arrays_.id, gathered_ids_, count);
  visit(values, gathered_values_, count * gathered_width_);
  visit(arrays_.mass, gathered_particles_.masses, count);
  visit(arrays_.position, gathered_particles_.positions, 3 * count);
  visit(arrays_.velocity, gathered_particles_.velocities, 3 * count);
  visit(arrays_.extra, gathered_particles_.extras, count * arrays_.extras);
  visit(arrays_.type, gathered_particles_.types, count);
  visit(arrays_.image, gathered_particles_.images, 3 * count);
}

void ParticleStore::start_gather(const double* values, int width) {
  gathered_.wait();
  gathered_count_ = arrays_.count;
  gathered_width_ = width;
  if constexpr (!on_gpu) {  // A staged copy would only cost memory.
    stream_.fence();
    for_each_gathered(values,
                      [](const auto* array, auto& vector, std::size_t count) { vector.assign(array, array + count); });
  } else {
    start_download(values);
  }
}

/// By way of the records, so that the next step need not wait for the slow copy.
void ParticleStore::start_download(const double* values) {
  constexpr int words_without_extras = 10;  // The id, the mass, two vectors, and four integers of half a word.
  const std::size_t words = std::size_t{1} * arrays_.count * (words_without_extras + arrays_.extras + gathered_width_);
  auto* place = reinterpret_cast<std::byte*>(records_.reserve(words));
  for_each_gathered(values, [&](const auto* array, const auto& /*vector*/, std::size_t count) {
    stream_.copy_bytes(place, array, count * sizeof *array);
    place += count * sizeof *array;
  });
  stream_.record(gathered_);
  downloads_.wait(gathered_);
  downloads_.copy_bytes(fetched_.reserve(words), records_.data(), words * sizeof(double));
  downloads_.record(gathered_);
}

Download ParticleStore::finish_gather(std::int64_t total) {
  gathered_.wait();
  if constexpr (on_gpu) {
    const void* place = fetched_.data();
    for_each_gathered(nullptr, [&]<class T>(const T* /*array*/, std::vector<T>& vector, std::size_t count) {
      vector.assign(static_cast<const T*>(place), static_cast<const T*>(place) + count);
      place = static_cast<const T*>(place) + count;
    });
  }
  return {std::exchange(gathered_particles_, {}), std::exchange(gathered_values_, {}),
          IdOrder(comm_, total, std::exchange(gathered_ids_, {}))};
}

}  // namespace millrace::internal
