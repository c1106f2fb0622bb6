#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/exec/buffer.hpp"
#include "core/exec/stream.hpp"

namespace millrace {

struct PipelineOptions {
  std::size_t input_bytes = 0;   ///< of the largest chunk
  std::size_t output_bytes = 0;  ///< of the largest chunk's result
  int streams = 3;               ///< chunks in flight; 1 overlaps nothing
  int host_threads = 1;          ///< that drive them; at most `streams`
};

/// What happens to a chunk. With several host threads, each may be called for different chunks at once.
struct PipelineStages {
  /// Fills pinned memory. May be empty.
  std::function<void(std::int64_t chunk, std::span<std::byte> input)> produce;
  /// Enqueues kernels on the stream. Both spans are device memory.
  std::function<void(std::int64_t chunk, Stream&, std::span<const std::byte> input, std::span<std::byte> output)>
      compute;
  /// Reads the result from pinned memory; in the order of the chunks if there is one host thread. May be empty.
  std::function<void(std::int64_t chunk, std::span<const std::byte> output)> consume;
};

/// Moves chunks through upload, compute and download, so that these overlap for neighbouring chunks. Chunk c stays on
/// stream c % streams, which has buffers of its own, so memory does not depend on the number of chunks.
class Pipeline {
 public:
  explicit Pipeline(const PipelineOptions& options);

  /// Returns when all chunks are consumed. An exception from a stage stops the others and is rethrown here.
  void run(std::int64_t chunks, const PipelineStages& stages);

 private:
  struct Lane {
    Buffer pinned_input;
    Buffer device_input;
    Buffer device_output;
    Buffer pinned_output;
    Stream stream;  // Last, so that it drains before its buffers are freed.
  };
  class Driver;

  std::vector<Lane> lanes_;
  int host_threads_;
};

}  // namespace millrace
