#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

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

  /// Blocks only while the ring is full.
  void push(Job job);
  std::uint64_t last_ticket();
  bool reached(std::uint64_t ticket);
  void wait_for(std::uint64_t ticket);

  /// The worker thread's loop. Returns when the queue is closed and empty.
  void serve();
  void close();

 private:
  static constexpr std::size_t capacity = 256;

  std::mutex mutex_;
  std::condition_variable job_added_;
  std::condition_variable job_done_;
  std::array<Job, capacity> ring_;
  std::uint64_t pushed_ = 0;
  std::uint64_t done_ = 0;
  bool closed_ = false;
};

}  // namespace millrace::detail
