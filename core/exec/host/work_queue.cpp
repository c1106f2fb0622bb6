#include "core/exec/host/work_queue.hpp"

#include <chrono>
#include <cstring>
#include <utility>

namespace millrace::detail {
namespace {

void store_now(WorkQueue::Stamp& time) {
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  time.store(now.count(), std::memory_order_release);
}

}  // namespace

void WorkQueue::push(Job job) {
  std::unique_lock lock(mutex_);
  job_done_.wait(lock, [this] { return pushed_ - done_ < capacity; });
  ring_[pushed_++ % capacity] = std::move(job);
  lock.unlock();
  job_added_.notify_one();
}

std::uint64_t WorkQueue::last_ticket() {
  const std::lock_guard lock(mutex_);
  return pushed_;
}

bool WorkQueue::reached(std::uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  return done_ >= ticket;
}

void WorkQueue::wait_for(std::uint64_t ticket) {
  std::unique_lock lock(mutex_);
  job_done_.wait(lock, [&] { return done_ >= ticket; });
}

void WorkQueue::stamp(Stamp& time) {
  const std::lock_guard lock(mutex_);
  if (done_ == pushed_) {
    store_now(time);
  } else {
    stamps_.emplace_back(pushed_, &time);
  }
}

void WorkQueue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    job_added_.wait(lock, [this] { return closed_ || done_ < pushed_; });
    if (done_ == pushed_) return;
    const Job job = std::move(ring_[done_ % capacity]);
    lock.unlock();
    if (job.awaited_queue) job.awaited_queue->wait_for(job.awaited_ticket);
    if (job.bytes > 0) std::memcpy(job.target, job.source, job.bytes);
    lock.lock();
    ++done_;
    auto due = stamps_.begin();
    for (; due != stamps_.end() && due->first <= done_; ++due) store_now(*due->second);
    stamps_.erase(stamps_.begin(), due);
    job_done_.notify_all();
  }
}

void WorkQueue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  job_added_.notify_one();
}

}  // namespace millrace::detail
