#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/exec/stream.hpp"
#include "physics/bnn/engine/kernel_path.hpp"
#include "physics/bnn/network/network.hpp"

namespace millrace::bnn {

enum class PixelType : std::uint8_t { bytes, floats };

struct ExecutorOptions {
  int batch = 1;  ///< the most images in one run
  KernelPath path = KernelPath::automatic;
  PixelType pixels = PixelType::bytes;
  Normalization normalization{};  ///< of bytes; floats enter the network as they are
};

/// Runs one network, with its packed weights and its workspace on the device. Any one thread at a time may drive it.
/// An image's logits do not depend on the batch, on its place in it or on the number of threads.
class Executor {
 public:
  /// Plans the network, uploads it to the stream's device and waits. Keeps no reference to its arguments. Throws
  /// InputError if the path is not available or the options do not fit the network.
  Executor(Stream& stream, const Network& network, const ExecutorOptions& options);
  ~Executor();
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;

  /// Enqueues `count` images (image, row, column, channel) of the options' pixel type, and writes their logits (image,
  /// class). Both are device memory. Neither allocates nor waits. Runs share the workspace, so each must be ordered
  /// after the one before: use one stream, or events.
  void run(Stream& stream, const void* images, int count, float* logits);

  int classes() const;
  /// Never `automatic`.
  KernelPath path() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The device memory that an Executor would take, without images and logits. Allocates none of it.
std::size_t executor_bytes(const Network& network, const ExecutorOptions& options);

}  // namespace millrace::bnn
