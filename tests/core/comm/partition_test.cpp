#include "core/comm/partition.hpp"

#include <gtest/gtest.h>

#include "core/error.hpp"

namespace millrace {
namespace {

TEST(Partition, DealsOutWholeGranulesFirstPartsFirst) {
  EXPECT_EQ(Partition::even(10, 4), Partition::from_sizes({3, 3, 2, 2}));
  EXPECT_EQ(Partition::even(2, 4), Partition::from_sizes({1, 1, 0, 0}));
  EXPECT_EQ(Partition::even(0, 2), Partition::from_sizes({0, 0}));
  EXPECT_EQ(Partition::even(26, 3, 8), Partition::from_sizes({16, 8, 2}));
  EXPECT_EQ(Partition::even(9, 3, 8), Partition::from_sizes({8, 1, 0}));
}

TEST(Partition, OwnersSkipEmptyParts) {
  const Partition partition = Partition::from_sizes({0, 2, 0, 1, 0});
  EXPECT_EQ(partition.owner(0), 1);
  EXPECT_EQ(partition.owner(1), 1);
  EXPECT_EQ(partition.owner(2), 3);
  EXPECT_THROW(static_cast<void>(partition.owner(3)), RunError);
}

TEST(Partition, RejectsNonsense) {
  EXPECT_THROW(Partition::even(4, 0), RunError);
  EXPECT_THROW(Partition::from_sizes({1, -1}), RunError);
}

}  // namespace
}  // namespace millrace
