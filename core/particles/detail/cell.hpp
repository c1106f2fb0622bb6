#pragma once

#include <array>

namespace millrace::detail {

using Vector3 = std::array<double, 3>;

inline double dot(const Vector3& a, const Vector3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

inline Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

/// a + factor b
inline Vector3 add_scaled(const Vector3& a, double factor, const Vector3& b) {
  return {a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]};
}

/// The box around a set of particles. Vectors of directions that are not periodic may be zero.
struct Cell {
  std::array<Vector3, 3> vectors{};
  std::array<bool, 3> periodic{};

  /// Not negative.
  [[nodiscard]] double volume() const;
  /// Whether the periodic vectors are independent, as every search needs.
  [[nodiscard]] bool is_regular() const;
  /// The same lattice of a regular cell with short, nearly orthogonal vectors. Those of open directions become unit
  /// vectors normal to the others.
  [[nodiscard]] Cell reduced() const;
};

}  // namespace millrace::detail
