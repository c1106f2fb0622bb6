#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/comm/reduction.hpp"
#include "core/comm/requests.hpp"

namespace millrace {

/// A group of ranks; copies refer to the same group. A group of one works without MPI being initialised.
///
/// All buffers are in host memory, and only the thread that started MPI may communicate. Everything but rank, size,
/// send and receive is collective. `what` completes the watchdog's sentence "rank 3 has waited 60 s for ...".
class Communicator {
 public:
  /// This process alone.
  Communicator() = default;
  /// A private duplicate of a communicator of your own.
  explicit Communicator(MPI_Comm comm);
  /// All ranks of the job, or this process alone if MPI is not initialised.
  static Communicator world();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// MPI_COMM_SELF for a group of one.
  [[nodiscard]] MPI_Comm native() const { return handle_ ? *handle_ : MPI_COMM_SELF; }

  /// The same ranks, with messages that cannot be confused with this communicator's.
  [[nodiscard]] Communicator duplicate() const;
  /// The ranks that pass the same `color` (0 or more), ordered by `key` and then by rank.
  [[nodiscard]] Communicator split(int color, int key = 0) const;
  /// The ranks that can share memory with this one.
  [[nodiscard]] Communicator split_by_node() const;

  void barrier(std::string_view what = "a barrier") const;
  void broadcast(std::span<std::byte> bytes, int root = 0, std::string_view what = "a broadcast") const;
  /// Resizes the text, or the values, on the other ranks.
  void broadcast(std::string& text, int root = 0, std::string_view what = "a broadcast") const;
  template <class T>
  void broadcast(std::vector<T>& values, int root = 0, std::string_view what = "a broadcast") const {
    static_assert(std::is_trivially_copyable_v<T>);
    values.resize(broadcast_size(values.size(), root, what));
    broadcast(std::as_writable_bytes(std::span(values)), root, what);
  }

  /// In place, through MPI. For large, frequent or device data see Collectives.
  template <class T, std::size_t Extent>
  void all_reduce(std::span<T, Extent> values, ReduceOp op, std::string_view what = "an all-reduce") const {
    all_reduce_numbers(values.data(), values.size(), detail::number_type<T>(), op, what);
  }
  template <class T>
  requires std::is_arithmetic_v<T>
  [[nodiscard]] T all_reduce(T value, ReduceOp op, std::string_view what = "an all-reduce") const {
    all_reduce_numbers(&value, 1, detail::number_type<T>(), op, what);
    return value;
  }

  /// One value, or text, for each rank.
  template <class T>
  requires std::is_trivially_copyable_v<T>
  [[nodiscard]] std::vector<T> all_gather(const T& value, std::string_view what = "an all-gather") const {
    std::vector<T> values(static_cast<std::size_t>(size_));
    all_gather_bytes(&value, sizeof(T), values.data(), what);
    return values;
  }
  [[nodiscard]] std::vector<std::string> all_gather(const std::string& text,
                                                    std::string_view what = "an all-gather") const;
  /// On the root, each rank's values (their counts may differ); on the others, nothing.
  template <class T>
  [[nodiscard]] std::vector<std::vector<T>> gather(const std::vector<T>& values, int root = 0,
                                                   std::string_view what = "a gather") const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<std::vector<T>> parts(rank_ == root ? static_cast<std::size_t>(size_) : 0);
    gather_bytes(std::as_bytes(std::span(values)), root, what, [&](std::size_t from, std::size_t bytes) -> void* {
      parts[from].resize(bytes / sizeof(T));
      return parts[from].data();
    });
    return parts;
  }

  /// Start a message of any size to or from another rank. Both sides give the same size and a tag from 0 to 32766;
  /// messages with one tag arrive in order. The buffer is in use until `requests` has finished.
  void send(std::span<const std::byte> bytes, int peer, int tag, Requests& requests) const;
  void receive(std::span<std::byte> bytes, int peer, int tag, Requests& requests) const;

  /// Runs `work` on rank 0 only. If it throws, all ranks throw: an InputError as such, anything else as a RunError.
  void on_root(const std::function<void()>& work, std::string_view what = "rank 0") const;
  /// Runs `work`, which must not communicate, on each rank. If it throws on any, all throw the lowest such rank's
  /// error.
  void fail_together(const std::function<void()>& work, std::string_view what = "the other ranks") const;

 private:
  static Communicator owning(MPI_Comm comm);
  [[nodiscard]] std::size_t broadcast_size(std::size_t size, int root, std::string_view what) const;
  void all_reduce_numbers(void* values, std::size_t count, detail::NumberType type, ReduceOp op,
                          std::string_view what) const;
  void all_gather_bytes(const void* mine, std::size_t bytes, void* all, std::string_view what) const;
  void gather_bytes(std::span<const std::byte> mine, int root, std::string_view what,
                    const std::function<void*(std::size_t, std::size_t)>& make_room) const;

  std::shared_ptr<const MPI_Comm> handle_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace millrace
