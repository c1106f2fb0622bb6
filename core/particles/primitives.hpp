#pragma once

#include <cstdint>
#include <type_traits>

#include "core/exec/parallel.hpp"

// The small parallel steps of which a rebuild is made.

namespace millrace::internal {

inline Kokkos::RangePolicy<Exec, Kokkos::IndexType<int>> range_on(Stream& stream, int count) {
  return {stream.exec(), 0, count};
}

// Named functors: nvcc gives each file its own wrapper of a lambda, and one in a header crashes when two files use it.

template <class T>
struct Fill {
  T* values;
  T value;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { values[i] = value; }
};

template <class T>
void fill(Stream& stream, T* values, std::int64_t count, T value) {
  parallel_for("millrace::particles::fill", stream, count, Fill<T>{values, value});
}

struct ExclusiveScan {
  using value_type = int;  // NOLINT(readability-identifier-naming): Kokkos looks for it
  int* values;

  KOKKOS_FUNCTION void operator()(int i, int& sum, bool last_pass) const {
    const int value = values[i];
    if (last_pass) values[i] = sum;
    sum += value;
  }
};

/// Replaces each value by the sum of those before it.
inline void exclusive_scan(Stream& stream, int* values, int count) {
  Kokkos::parallel_scan("millrace::particles::scan", range_on(stream, count), ExclusiveScan{values});
}

/// Adds one, and returns what was there. A GPU has the instruction only for this unsigned type, and else retries.
KOKKOS_FORCEINLINE_FUNCTION std::int64_t count_up(std::int64_t* counter) {
  using Word = std::conditional_t<on_gpu, unsigned long long, std::int64_t>;
  return static_cast<std::int64_t>(Kokkos::atomic_fetch_add(reinterpret_cast<Word*>(counter), Word{1}));
}

/// The particles that one of so many partial sums takes, whatever the number of threads. Neighbouring GPU threads take
/// neighbouring particles, and a processor takes a run of them.
struct SlotOfParticles {
  std::int64_t index, end, stride;

  KOKKOS_FORCEINLINE_FUNCTION SlotOfParticles(std::int64_t slot, std::int64_t slots, std::int64_t count)
      : index(on_gpu ? slot : count * slot / slots),
        end(on_gpu ? count : count * (slot + 1) / slots),
        stride(on_gpu ? slots : 1) {}
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION bool has_more() const { return index < end; }
  KOKKOS_FORCEINLINE_FUNCTION void next() { index += stride; }
};

/// Waits.
template <class T>
T fetch(Stream& stream, const T* source) {
  T value;
  if constexpr (on_gpu) stream.copy_bytes(&value, source, sizeof(T));
  stream.fence();
  if constexpr (!on_gpu) value = *source;  // A copy would wake the stream's thread.
  return value;
}

/// Particles and ghosts on one rank, which keeps 32-bit indices safe.
inline constexpr std::int64_t most_sites = 500'000'000;

}  // namespace millrace::internal
