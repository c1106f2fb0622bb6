#include "core/exec/cuda/recording.hpp"

#include <utility>

#include "core/exec/cuda/check.hpp"

namespace millrace::detail {

Recording::~Recording() {
  for (const Segment& segment : segments_) {
    if (segment.launches != nullptr) cudaGraphExecDestroy(segment.launches);
  }
}

void Recording::begin_segment(cudaStream_t stream) {
  // Thread-local, so that the writer thread may go on waiting for its events.
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting to record a graph");
}

void Recording::end_segment(cudaStream_t stream, std::function<void()> then) {
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream, &graph), "recording a graph");
  Segment segment{nullptr, std::move(then)};
  std::size_t nodes = 0;
  cudaError_t status = cudaGraphGetNodes(graph, nullptr, &nodes);
  if (status == cudaSuccess && nodes > 0) status = cudaGraphInstantiateWithFlags(&segment.launches, graph, 0);
  cudaGraphDestroy(graph);
  check_cuda(status, "instantiating a graph");
  segments_.push_back(std::move(segment));
}

void Recording::abandon_segment(cudaStream_t stream) noexcept {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();  // The failure is already on its way as an exception.
}

void Recording::replay(cudaStream_t stream) const {
  for (const Segment& segment : segments_) {
    if (segment.launches != nullptr) check_cuda(cudaGraphLaunch(segment.launches, stream), "launching a graph");
    if (segment.then) segment.then();
  }
}

}  // namespace millrace::detail
