#pragma once

#include <array>
#include <cstddef>

namespace millrace::test {

/// What State needs of a View, for tests that need not compile Kokkos.
template <class T, std::size_t Rank>
struct PlainView {
  using value_type = T;
  static constexpr std::size_t rank = Rank;

  T* data() const { return values; }
  std::size_t extent(std::size_t axis) const { return extents.at(axis); }
  std::size_t stride(std::size_t axis) const {
    std::size_t product = 1;
    for (std::size_t later = axis + 1; later < extents.size(); ++later) product *= extents[later];
    return product;
  }

  T* values;
  std::array<std::size_t, Rank> extents;
};

}  // namespace millrace::test
