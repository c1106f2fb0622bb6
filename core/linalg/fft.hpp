#pragma once

#include <cstdint>
#include <memory>

#include "core/exec/stream.hpp"

namespace millrace {

/// Forward has exp(-2 pi i j k / length). Neither direction divides by the length.
enum class FftDirection { forward, backward };

/// Complex FFTs of consecutive rows, in place, on one stream: FFTW or cuFFT. The same data always gives the same bits.
template <class Real>
class FftPlan {
 public:
  /// The stream must outlive the plan and stay in place.
  FftPlan(Stream& stream, int length, std::int64_t rows);
  ~FftPlan();
  FftPlan(FftPlan&&) noexcept;
  FftPlan& operator=(FftPlan&&) noexcept;

  /// Enqueues the transform of `data`, which is [row][length][real, imaginary] in device memory.
  void operator()(Real* data, FftDirection direction);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
