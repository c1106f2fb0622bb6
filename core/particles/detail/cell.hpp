#pragma once

#include <array>

namespace millrace::detail {

using Vector3 = std::array<double, 3>;

/// The box around a set of particles. Vectors of directions that are not periodic may be zero.
struct Cell {
  std::array<Vector3, 3> vectors{};
  std::array<bool, 3> periodic{};

  /// Not negative.
  [[nodiscard]] double volume() const;
  /// Whether the periodic vectors are independent, as every search needs.
  [[nodiscard]] bool is_regular() const;
};

}  // namespace millrace::detail
