#pragma once

#include <cstdint>

namespace millrace::detail {

/// A range of a variable's first axis (time aside), whole along the others. Its data are contiguous and row-major.
/// A variable without axes is the one slab {0, 1}.
struct Slab {
  std::int64_t begin = 0;
  std::int64_t count = 0;
};

}  // namespace millrace::detail
