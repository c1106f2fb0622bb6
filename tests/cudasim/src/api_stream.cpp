// The CUDA runtime: streams, events and graphs.
#include <algorithm>
#include <chrono>
#include <string_view>

#include "order.hpp"
#include "streams.hpp"

using namespace cudasim;

struct CUevent_st {
  struct Record {
    Mark mark;
    std::chrono::steady_clock::time_point time{};
    int asked = 0;
  };

  int device;
  bool timed;
  std::shared_ptr<Record> record = std::make_shared<Record>();
  std::shared_ptr<Capture> capture{};  ///< in which it was last recorded

  bool pending() const { return record->mark.stream && record->mark.stream->done < record->mark.count; }

  void refuse_if_captured() const {
    if (capture && !capture->ended) break_capture(*capture, cudaErrorCapturedEvent, "the event is part of a capture");
    require(!capture, cudaErrorInvalidValue, "the event was last recorded in a capture");
  }
};

struct CUgraph_st {
  std::shared_ptr<const std::vector<Work>> work;
};

struct CUgraphExec_st : CUgraph_st {};

namespace {

void wait_in_capture(Stream& stream, const CUevent_st& event) {
  if (!event.capture) {
    if (!event.record->mark.stream) return;
    break_capture(*stream.capture, cudaErrorStreamCaptureIsolation, "the event was recorded outside the capture");
  }
  require(!event.capture->ended, cudaErrorInvalidValue, "the event was last recorded in a capture that has ended");
  if (stream.capture && stream.capture != event.capture) {
    break_capture(*stream.capture, cudaErrorStreamCaptureMerge, "the event is part of another capture");
  }
  stream.capture = event.capture;
  if (event.record->mark.stream.get() != &stream) event.record->mark.stream->joined = true;
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api([&] { *stream = reinterpret_cast<cudaStream_t>(&create_stream((flags & cudaStreamNonBlocking) == 0)); });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api([&] {
    require(!stream_of(stream).is_default, cudaErrorInvalidResourceHandle, "it is the default stream");
    stream_of(stream).destroyed = true;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api([&] {
    if (!stream_of(stream).capture) forbid_in_capture();
    synchronize(stream_of(stream), "stream");
  });
}

cudaError_t cudaDeviceSynchronize() {
  return api([] { synchronize_device(current_device()); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned flags) {
  return api([&] {
    if (flags != 0) die("cudaStreamWaitEvent: flags are not implemented");
    Stream& stream = stream_of(handle);
    stream.capture || event->capture ? wait_in_capture(stream, *event) : enqueue(stream, {}, {event->record->mark});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api([&] { *event = new CUevent_st{current_device(), (flags & cudaEventDisableTiming) == 0}; });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] {
    require(event != nullptr, cudaErrorInvalidResourceHandle, "the event is null");
    delete event;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return api([&] {
    Stream& stream = stream_of(handle);
    require(event->device == stream.device, cudaErrorInvalidResourceHandle,
            "the event is of another device than the stream");
    const auto record = event->record = std::make_shared<CUevent_st::Record>();
    event->capture = stream.capture;
    if (!stream.capture) enqueue(stream, {.run = [record] { record->time = std::chrono::steady_clock::now(); }});
    record->mark = stream.end();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] {
    event->refuse_if_captured();
    forbid_in_capture();
    host_waits(event->record->mark, "event");
  });
}

/// Work that is pending is not ready the first time that the program asks, and is done the second. With --order
/// only a program that keeps asking gets that far, since it then waits.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api([&] {
    event->refuse_if_captured();
    forbid_in_capture();
    const int patience = options().order_folder.empty() ? 1 : 100;
    require(!event->pending() || event->record->asked++ >= patience, cudaErrorNotReady);
    host_waits(event->record->mark, "query");
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return api([&] {
    for (const CUevent_st* event : {start, end}) {
      event->refuse_if_captured();
      require(event->timed && event->record->mark.stream && event->device == start->device,
              cudaErrorInvalidResourceHandle, "an event has no timing, was never recorded or is of another device");
      require(!event->pending(), cudaErrorNotReady, "nothing has waited for an event");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(end->record->time - start->record->time).count();
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return api([&] {
    Stream& stream = stream_of(handle);
    require(!stream.is_default, cudaErrorStreamCaptureUnsupported, "the default stream cannot be captured");
    require(!stream.capture, cudaErrorIllegalState, "the stream is being captured already");
    stream.capture = std::make_shared<Capture>(Capture{mode, std::this_thread::get_id(), &stream});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return api([&] {
    *graph = nullptr;
    const std::shared_ptr<Capture> capture = stream_of(handle).capture;
    require(capture != nullptr, cudaErrorIllegalState, "the stream is not being captured");
    require(capture->origin == &stream_of(handle), cudaErrorStreamCaptureUnmatched, "another stream began the capture");
    require(capture->mode == cudaStreamCaptureModeRelaxed || capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread, "another thread began the capture");
    bool joined = true;
    for (const auto& stream : all_streams()) {
      if (stream->capture != capture) continue;
      joined &= std::exchange(stream->joined, true) || stream.get() == capture->origin;
      stream->capture = nullptr;
    }
    capture->ended = true;
    require(!capture->invalid, cudaErrorStreamCaptureInvalidated);
    require(joined, cudaErrorStreamCaptureUnjoined, "nothing waits for a stream that has joined the capture");
    *graph = new CUgraph_st{std::make_shared<std::vector<Work>>(std::move(capture->work))};
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return api([&] {
    if (nodes != nullptr) die("cudaGraphGetNodes: only counting is implemented");
    *count = graph->work->size();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  return api([&] { *runnable = new CUgraphExec_st{*graph}; });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(runnable, graph, flags);
}

// Launches that are enqueued already keep their work, as on a GPU.
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t runnable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* info) {
  const auto kind_of = [](const Work& work) { return std::string_view(work.kind != nullptr ? work.kind : ""); };
  const bool is_alike = std::ranges::equal(*runnable->work, *graph->work, {}, kind_of, kind_of);
  *info = {is_alike ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged, nullptr, nullptr};
  if (!is_alike) return cudaErrorGraphExecUpdateFailure;
  return api([&] { runnable->work = graph->work; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t handle) {
  return api([&] {
    Stream& stream = stream_of(handle);
    if (stream.capture)
      break_capture(*stream.capture, cudaErrorStreamCaptureUnsupported, "the stream is being captured");
    for (const Work& work : *graph->work) {
      write_order(work.kind, {stream.shared_from_this(), stream.end().count + 1}, work.name);
    }
    enqueue(stream, {.run = [all = graph->work] {
              for (const Work& work : *all) work.run();
            }});
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api([&] { delete graph; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return api([&] { delete graph; });
}
