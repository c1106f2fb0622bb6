#pragma once

#include <cstdint>

#include "core/random.hpp"

namespace millrace::potential::detail::md {

/// Which atoms must not move along which axes. Each copy of the structure has the same ones.
struct FixedAtoms {
  const std::uint8_t* flags = nullptr;  ///< [atom of a copy][axis], on the host or the device; null if all are free.
  std::int64_t atoms_of_copy = 0;

  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool holds(std::int64_t id, int axis) const {
    return flags != nullptr && flags[3 * (id % atoms_of_copy) + axis] != 0;
  }

  /// In one copy.
  [[nodiscard]] std::int64_t count_along(int axis) const {
    std::int64_t count = 0;
    for (std::int64_t id = 0; flags != nullptr && id < atoms_of_copy; ++id) count += flags[3 * id + axis];
    return count;
  }
};

}  // namespace millrace::potential::detail::md
