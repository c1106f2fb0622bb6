#include "core/exec/stream.hpp"

#include <Kokkos_Core.hpp>

#include <mutex>
#include <thread>

#include "core/exec/detail/stream_mark.hpp"
#include "core/exec/graph.hpp"
#include "core/exec/host/work_queue.hpp"
#include "core/profile/profile.hpp"

namespace millrace {

using detail::WorkQueue;

namespace {
/// A copy from this address stores the time at which the stream gets to it.
constexpr char stream_clock = 0;
}  // namespace

struct Event::Impl {
  /// A job that waits for the latest record.
  WorkQueue::Job as_job() {
    const std::lock_guard lock(mutex);
    return {.awaited_queue = queue, .awaited_ticket = ticket};
  }

  std::mutex mutex;
  std::shared_ptr<WorkQueue> queue;
  std::uint64_t ticket = 0;
};

Event::Event() : impl_(std::make_unique<Impl>()) {}
Event::~Event() = default;
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;

bool Event::done() const {
  const WorkQueue::Job job = impl_->as_job();
  return !job.awaited_queue || job.awaited_queue->reached(job.awaited_ticket);
}

void Event::wait() const {
  const WorkQueue::Job job = impl_->as_job();
  if (job.awaited_queue) job.awaited_queue->wait_for(job.awaited_ticket);
}

struct Stream::Impl {
  explicit Impl(std::string stream_name) : name(std::move(stream_name)), worker([this] { queue->serve(); }) {}
  ~Impl() {
    queue->close();
    worker.join();
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  std::string name;
  Exec exec;  // All streams share the one OpenMP team: splitting it would slow every kernel.
  std::shared_ptr<WorkQueue> queue = std::make_shared<WorkQueue>();
  std::thread worker;
};

Stream::Stream(std::string name) : impl_(std::make_unique<Impl>(std::move(name))) {}
Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

const std::string& Stream::name() const { return impl_->name; }

const Exec& Stream::exec() {
  fence();
  return impl_->exec;
}

void Stream::copy_bytes(void* target, const void* source, std::size_t bytes) {
  if (source == &stream_clock) return impl_->queue->stamp(*static_cast<WorkQueue::Stamp*>(target));
  if (bytes == 0) return;
  const Region region("millrace::stream::copy", *this, Work::copy(static_cast<double>(bytes)));
  impl_->queue->push({.target = target, .source = source, .bytes = bytes, .awaited_queue = nullptr});
}

void Stream::record(Event& event) {
  const std::lock_guard lock(event.impl_->mutex);
  event.impl_->queue = impl_->queue;
  event.impl_->ticket = impl_->queue->last_ticket();
}

void Stream::wait(const Event& event) {
  if (!event.done()) impl_->queue->push(event.impl_->as_job());
}

void Stream::fence() { impl_->queue->wait_for(impl_->queue->last_ticket()); }

namespace detail {

struct StreamMark::Impl {
  static constexpr std::int64_t pending = -1;
  WorkQueue::Stamp time{0};
};

StreamMark::StreamMark() : impl_(std::make_unique<Impl>()) {}

StreamMark::~StreamMark() { nanoseconds(); }

void StreamMark::place(Stream& stream) noexcept {
  impl_->time.store(Impl::pending, std::memory_order_relaxed);
  stream.copy_bytes(&impl_->time, &stream_clock, 0);
}

bool StreamMark::reached() const { return impl_->time != Impl::pending; }

std::int64_t StreamMark::nanoseconds() {
  while (!reached()) std::this_thread::yield();
  return impl_->time;
}

}  // namespace detail

// A host launch costs too little to be worth recording, so there are no graphs here.
// NOLINTBEGIN(performance-unnecessary-value-param)

void* Stream::native_handle() const { return nullptr; }
bool Stream::recording() const { return false; }
void Stream::end_segment(std::function<void()> action) { action(); }

struct Graph::Impl {};

Graph::Graph() = default;
Graph::~Graph() = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;

void Graph::reset() {}
void Graph::run(Stream& /*stream*/, const void* body, void (*call)(const void*)) { call(body); }

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace millrace
