#pragma once

#include <cstdint>
#include <stdexcept>

#include "core/text.hpp"

namespace millrace::detail {

inline void check_fft_shape(int length, std::int64_t rows) {
  if (length < 1 || rows < 0) throw std::invalid_argument(concat("no FFT has ", rows, " rows of length ", length));
}

}  // namespace millrace::detail
