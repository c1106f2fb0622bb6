#include "core/comm/partition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"

namespace millrace {

Partition Partition::even(std::int64_t count, int parts, std::int64_t granule) {
  if (count < 0 || parts < 1 || granule < 1) {
    throw RunError(fmt::format("cannot cut {} indices into {} parts in granules of {}", count, parts, granule));
  }
  const std::int64_t granules = count / granule + (count % granule != 0 ? 1 : 0);
  std::vector<std::int64_t> bounds;
  bounds.reserve(static_cast<std::size_t>(parts) + 1);
  for (std::int64_t part = 0; part <= parts; ++part) {
    const std::int64_t before = part * (granules / parts) + std::min(part, granules % parts);
    bounds.push_back(before == granules ? count : before * granule);
  }
  return Partition(std::move(bounds));
}

Partition Partition::from_sizes(const std::vector<std::int64_t>& sizes) {
  if (sizes.empty() || std::ranges::min(sizes) < 0) {
    throw RunError(fmt::format("[{}] are not the sizes of a partition", fmt::join(sizes, ", ")));
  }
  std::vector<std::int64_t> bounds{0};
  for (const std::int64_t size : sizes) bounds.push_back(bounds.back() + size);
  return Partition(std::move(bounds));
}

int Partition::owner(std::int64_t index) const {
  if (index < 0 || index >= total()) {
    throw RunError(fmt::format("the index {} is outside a partition of {}", index, total()));
  }
  return static_cast<int>(std::ranges::upper_bound(bounds_, index) - bounds_.begin()) - 1;
}

}  // namespace millrace
