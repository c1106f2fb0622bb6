#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/exec/stream.hpp"
#include "core/profile/detail/roofs.hpp"

// The kernels that find a back end's roofs.

namespace millrace::detail {

/// Enqueues so many rounds of a kernel, and returns the operations or bytes that they amount to.
using Probe = std::function<double(Stream&, std::int64_t rounds)>;

/// The processor or GPU, and the instructions that this build uses on it.
std::string hardware_name();

struct CacheShare {
  double capacity_bytes;
  std::size_t probe_bytes;  ///< Fits this cache with ease, and not the one before.
};
/// What one of `ranks_on_node` ranks has of each cache, nearest first.
std::vector<CacheShare> cache_shares(int ranks_on_node);

// The fastest of several probes sets a roof.
std::vector<Probe> arithmetic_probes(Arithmetic arithmetic);
/// They share a buffer of at most `bytes`.
std::vector<Probe> bandwidth_probes(Stream& stream, std::size_t bytes);

}  // namespace millrace::detail
