#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

namespace millrace::detail {

/// A stream's launches as CUDA graphs, with host actions between them. Recording runs nothing.
class Recording {
 public:
  Recording() = default;
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  static void begin_segment(cudaStream_t stream);
  /// `then` may be empty.
  void end_segment(cudaStream_t stream, std::function<void()> then);
  /// Leaves capture after a failure.
  static void abandon_segment(cudaStream_t stream) noexcept;

  void replay(cudaStream_t stream) const;

 private:
  struct Segment {
    cudaGraphExec_t launches = nullptr;  // null if there are none
    std::function<void()> then;
  };
  std::vector<Segment> segments_;
};

}  // namespace millrace::detail
