#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "physics/potential/fit/batches.hpp"

namespace millrace::potential::detail {
namespace {

std::vector<int> epoch(std::uint64_t seed, std::int64_t number, int rows) {
  std::vector<int> order(rows);
  for (int i = 0; i < rows; ++i) order[i] = shuffled_row(seed, number * rows + i, rows);
  return order;
}

TEST(Batches, AnEpochTakesEveryRowOnce) {
  for (const int rows : {1, 2, 3, 4, 5, 16, 17, 1000, 4097}) {
    for (const std::int64_t number : {std::int64_t{0}, std::int64_t{1}, std::int64_t{1} << 40}) {
      std::vector<int> order = epoch(7, number, rows);
      std::sort(order.begin(), order.end());
      for (int i = 0; i < rows; ++i) ASSERT_EQ(order[i], i) << rows << " rows";
    }
  }
}

TEST(Batches, EpochsAndSeedsHaveOrdersOfTheirOwn) {
  const std::set<std::vector<int>> orders = {epoch(1, 0, 50), epoch(1, 1, 50), epoch(1, 2, 50), epoch(2, 0, 50)};
  EXPECT_EQ(orders.size(), 4);
}

}  // namespace
}  // namespace millrace::potential::detail
