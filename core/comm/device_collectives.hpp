#pragma once

#include <memory>
#include <span>

#include "core/comm/collectives.hpp"

namespace millrace {

class Stream;

/// Collectives for device memory. A call comes after the stream's earlier work and before its later work, and may be
/// made inside Graph::run. Through NCCL it only enqueues; otherwise the host waits for the data and for the other
/// ranks.
class DeviceCollectives {
 public:
  /// Collective. Throws an InputError on all ranks if NCCL is asked for and cannot be used.
  explicit DeviceCollectives(const Communicator& comm, const CollectiveOptions& options = {});
  DeviceCollectives(const DeviceCollectives&) = delete;
  DeviceCollectives& operator=(const DeviceCollectives&) = delete;
  DeviceCollectives(DeviceCollectives&&) noexcept;
  DeviceCollectives& operator=(DeviceCollectives&&) noexcept;
  ~DeviceCollectives();

  template <class T>
  void all_reduce(Stream& stream, std::span<T> values, ReduceOp op) {
    run(stream, {.count = values.size(), .type = detail::number_type<T>(), .op = op}, values.data());
  }
  template <class T>
  void reduce(Stream& stream, std::span<T> values, ReduceOp op, int root) {
    run(stream,
        {.count = values.size(),
         .root = root,
         .kind = detail::CallKind::reduce,
         .type = detail::number_type<T>(),
         .op = op},
        values.data());
  }
  template <class T>
  void broadcast(Stream& stream, std::span<T> values, int root) {
    run(stream,
        {.count = values.size(), .root = root, .kind = detail::CallKind::broadcast, .type = detail::number_type<T>()},
        values.data());
  }

  /// Of the latest call, summed over its chunks if it was staged.
  [[nodiscard]] const CollectiveStatistics& statistics() const;

 private:
  void run(Stream& stream, const detail::Call& call, void* data);

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
