#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace millrace {

/// Cuts the indices 0 to total() - 1 into consecutive parts, some of which may be empty.
class Partition {
 public:
  /// Deals out whole granules, the first parts getting one more than the rest. The last granule may be short.
  static Partition even(std::int64_t count, int parts, std::int64_t granule = 1);
  static Partition from_sizes(const std::vector<std::int64_t>& sizes);

  [[nodiscard]] int parts() const { return static_cast<int>(bounds_.size()) - 1; }
  [[nodiscard]] std::int64_t total() const { return bounds_.back(); }
  [[nodiscard]] std::int64_t begin(int part) const { return bounds_.at(static_cast<std::size_t>(part)); }
  [[nodiscard]] std::int64_t end(int part) const { return begin(part + 1); }
  [[nodiscard]] std::int64_t size(int part) const { return end(part) - begin(part); }
  /// The part that holds `index`.
  [[nodiscard]] int owner(std::int64_t index) const;

  bool operator==(const Partition&) const = default;

 private:
  explicit Partition(std::vector<std::int64_t> bounds) : bounds_(std::move(bounds)) {}
  std::vector<std::int64_t> bounds_;
};

}  // namespace millrace
