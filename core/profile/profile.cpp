#include "core/profile/profile.hpp"

#include <deque>
#include <mutex>
#include <utility>
#include <vector>

#include "core/exec/detail/launch.hpp"
#include "core/exec/detail/stream_mark.hpp"
#include "core/profile/detail/profiler.hpp"
#include "core/profile/detail/recorder.hpp"

namespace millrace {
namespace detail {

/// A pass through a region that its stream may not have finished yet.
struct StreamSpan {
  StreamMark begin;
  StreamMark end;
  int region = 0;
  int track = 0;
};

/// Spans are read once their streams have passed them, so that the host can run ahead and no stream waits for another.
struct Profiler::Impl {
  /// Each look at a GPU's event costs a call of the driver, so spans are left to ripen.
  static constexpr std::size_t spans_between_looks = 256;

  explicit Impl(const TraceLimits& trace) : recorder(trace, !on_gpu) {}

  StreamSpan* lend() {
    const std::lock_guard lock(mutex);
    if (unused.empty() && unread.size() >= next_look) {
      std::erase_if(unread, [this](StreamSpan* span) { return span->end.reached() && read(span); });
      next_look = unread.size() + spans_between_looks;
    }
    if (unused.empty()) return &spans.emplace_back();
    StreamSpan* const span = unused.back();
    unused.pop_back();
    return span;
  }

  void take_back(StreamSpan* span) {
    const std::lock_guard lock(mutex);
    unread.push_back(span);
  }

  void read_all() {
    const std::lock_guard lock(mutex);
    for (StreamSpan* span : std::exchange(unread, {})) read(span);
  }

  bool read(StreamSpan* span) {
    recorder.add_time(span->region, span->track, span->begin.nanoseconds(), span->end.nanoseconds());
    unused.push_back(span);
    return true;
  }

  RegionRecorder recorder;
  std::mutex mutex;  // guards the rest
  std::deque<StreamSpan> spans;
  std::vector<StreamSpan*> unread;
  std::vector<StreamSpan*> unused;
  std::size_t next_look = spans_between_looks;
};

namespace {
Profiler::Impl* profiler = nullptr;
}  // namespace

Profiler::Profiler(const TraceLimits& trace) : impl_(std::make_unique<Impl>(trace)) {
  profiler = impl_.get();
  suspend_graphs(true);
}

Profiler::~Profiler() {
  suspend_graphs(false);
  profiler = nullptr;
}

RankRecording Profiler::take() {
  impl_->read_all();
  return impl_->recorder.take();
}

}  // namespace detail

Region::Region(const char* label, Stream& stream, const Work& work) : Region(label, &stream, work) {}

Region::Region(const char* label, const Work& work) : Region(label, nullptr, work) {}

Region::Region(const char* label, Stream* stream, const Work& work) : stream_(stream) {
  detail::announce_push(label);
  if (detail::profiler == nullptr) return;
  detail::StreamSpan* const span = stream != nullptr ? detail::profiler->lend() : nullptr;
  open_ = detail::profiler->recorder.enter(label, work, stream != nullptr ? &stream->name() : nullptr);
  if (open_ == nullptr) return;
  if (span == nullptr) {
    open_->begin = detail::now_nanoseconds();
    return;
  }
  open_->span = span;
  span->region = open_->region;
  span->track = open_->track;
  span->begin.place(*stream);
}

Region::~Region() {
  if (open_ != nullptr) {
    if (detail::profiler != nullptr && stream_ != nullptr) {
      open_->span->end.place(*stream_);
      detail::profiler->take_back(open_->span);
    } else if (detail::profiler != nullptr) {
      detail::profiler->recorder.add_time(open_->region, open_->track, open_->begin, detail::now_nanoseconds());
    }
    detail::RegionRecorder::leave();
  }
  detail::announce_pop();
}

}  // namespace millrace
