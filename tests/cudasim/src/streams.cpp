#include "streams.hpp"

#include <algorithm>

#include "order.hpp"

namespace cudasim {
namespace {

/// A launch blocks when about this many are waiting.
constexpr std::size_t queue_length = 1024;

auto& streams = *new std::vector<std::shared_ptr<Stream>>;
u64 serials = 0;

Stream& default_stream() {
  for (const auto& stream : streams) {
    if (stream->is_default && stream->device == current_device()) return *stream;
  }
  Stream& created = create_stream(true);
  created.is_default = true;
  return created;
}

/// The default stream and the blocking streams of its device wait for each other.
void add_implicit_waits(const Stream& stream, std::vector<Mark>& after) {
  for (const auto& other : streams) {
    if (!stream.blocking || !other->blocking || other->device != stream.device) continue;
    if (other->is_default == stream.is_default) continue;
    if (other->capture) {
      break_capture(*other->capture, cudaErrorStreamCaptureImplicit, "the default stream would wait for a capture");
    }
    if (!other->pending.empty()) after.push_back(other->end());
  }
}

void run_some_at_random() {
  if (random_numbers()() % 4 != 0) return;
  Stream& stream = *streams[random_numbers()() % streams.size()];
  run_until({stream.shared_from_this(), stream.done + random_numbers()() % (stream.pending.size() + 1)});
}

}  // namespace

Stream& create_stream(bool blocking) {
  std::erase_if(streams, [](const auto& stream) { return stream->destroyed && stream->pending.empty(); });
  Stream& stream = *streams.emplace_back(std::make_shared<Stream>());
  stream.number = ++serials;
  stream.device = current_device();
  stream.blocking = blocking;
  return stream;
}

Stream& stream_of(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return default_stream();
  for (const auto& stream : streams) {
    if (reinterpret_cast<cudaStream_t>(stream.get()) == handle && !stream->destroyed) return *stream;
  }
  die(text("the stream ", handle, " is destroyed, or is none"));
}

std::vector<std::shared_ptr<Stream>> all_streams() { return streams; }

void enqueue(Stream& stream, Work work, std::vector<Mark> after) {
  if (stream.capture) {
    require(!stream.capture->invalid, cudaErrorStreamCaptureInvalidated);
    stream.capture->work.push_back(std::move(work));
    stream.joined = false;
    return;
  }
  add_implicit_waits(stream, after);
  const Mark place{stream.shared_from_this(), stream.end().count + 1};
  for (const Mark& earlier : after) {
    if (earlier.stream) write_order("after", place, text(earlier.stream->number, ' ', earlier.count));
  }
  if (work.kind != nullptr) write_order(work.kind, place, work.name);
  stream.pending.push_back({std::move(after), std::move(work), ++serials});
  if (options().eager) run_until(stream.end());
  if (options().seed != 0) run_some_at_random();
  if (stream.pending.size() > queue_length) run_until({stream.shared_from_this(), stream.done + 1});
}

void run_until(const Mark& mark) {
  while (mark.stream && mark.stream->done < mark.count) {
    const Stream::Pending next = std::move(mark.stream->pending.front());
    for (const Mark& earlier : next.after) run_until(earlier);
    if (next.work.run) next.work.run();
    mark.stream->pending.pop_front();
    ++mark.stream->done;
  }
}

void host_waits(const Mark& mark, const char* call) {
  write_order("host", mark, call);
  run_until(mark);
}

void synchronize(Stream& stream, const char* call) {
  if (stream.capture) break_capture(*stream.capture, cudaErrorStreamCaptureUnsupported, "the stream is being captured");
  if (stream.is_default) enqueue(stream, {});
  host_waits(stream.end(), call);
}

void synchronize_device(int device) {
  auto busy = all_streams();
  for (const auto& stream : busy) {
    if (stream->device != device || !stream->capture) continue;
    break_capture(*stream->capture, cudaErrorStreamCaptureUnsupported, "a stream of the device is being captured");
  }
  // The stream that was given work last goes first: it is the likeliest to need what another has yet to do.
  std::erase_if(busy, [&](const auto& stream) { return stream->device != device; });
  for (const auto& stream : busy) write_order("host", stream->end(), "device");
  std::erase_if(busy, [&](const auto& stream) { return stream->pending.empty(); });
  std::ranges::sort(busy, std::greater{}, [](const auto& stream) { return stream->pending.back().serial; });
  for (const auto& stream : busy) run_until(stream->end());
}

void break_capture(Capture& capture, cudaError_t code, const char* why) {
  capture.invalid = true;
  throw ApiError{code, why};
}

void forbid_in_capture() {
  for (const auto& stream : streams) {
    Capture* const capture = stream->capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal || capture->thread == std::this_thread::get_id()) {
      break_capture(*capture, cudaErrorStreamCaptureUnsupported, "it is not allowed during a capture");
    }
  }
}

void LibraryQueue::enqueue(std::function<void()> run, const char* kind, std::string name) const {
  Stream& target = stream_of(stream);
  require(device == current_device() && device == target.device, cudaErrorInvalidResourceHandle,
          "the handle is of device ", device, ", its stream of device ", target.device, ", and the current device is ",
          current_device());
  cudasim::enqueue(target, {kind, std::move(name), std::move(run)});
}

}  // namespace cudasim
