#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace millrace::detail {

/// The copies and waits of one host stream, in a ring of fixed size. Tickets count them from 1.
class WorkQueue {
 public:
  struct Job {
    void* target = nullptr;
    const void* source = nullptr;
    std::size_t bytes = 0;
    std::shared_ptr<WorkQueue> awaited_queue;
    std::uint64_t awaited_ticket = 0;
  };

  using Stamp = std::atomic<std::int64_t>;

  /// Blocks only while the ring is full.
  void push(Job job);
  std::uint64_t last_ticket();
  bool reached(std::uint64_t ticket);
  void wait_for(std::uint64_t ticket);
  /// Stores the steady clock's nanoseconds as soon as the jobs pushed so far are done.
  void stamp(Stamp& time);

  /// The worker thread's loop. Returns when the queue is closed and empty.
  void serve();
  void close();

 private:
  static constexpr std::size_t capacity = 256;

  std::mutex mutex_;
  std::condition_variable job_added_;
  std::condition_variable job_done_;
  std::array<Job, capacity> ring_;
  std::vector<std::pair<std::uint64_t, Stamp*>> stamps_;  // with their tickets
  std::uint64_t pushed_ = 0;
  std::uint64_t done_ = 0;
  bool closed_ = false;
};

}  // namespace millrace::detail
