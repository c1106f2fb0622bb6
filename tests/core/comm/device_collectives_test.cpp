#include "core/comm/device_collectives.hpp"

#include <gmock/gmock.h>

#include <cstdint>
#include <vector>

#include "core/error.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/graph.hpp"
#include "tests/core/comm/routes.hpp"

namespace millrace {
namespace {

using Values = std::vector<std::int32_t>;

class DeviceCollectivesTest : public test::OnEachRoute {
 public:
  static constexpr int count = 2001;  // more chunks than there are staging slots, the last one short

  /// i * slope + offset at index i.
  static Values ramp(int slope, int offset) {
    Values values(count);
    for (int i = 0; i < count; ++i) values.at(i) = i * slope + offset;
    return values;
  }

  void upload(Values values) {
    source_ = std::move(values);
    stream.copy_bytes(buffer_.data(), source_.data(), buffer_.size());
  }

  Values download() {
    Values values(count);
    stream.copy_bytes(values.data(), buffer_.data(), buffer_.size());
    stream.fence();
    return values;
  }

  [[nodiscard]] std::span<std::int32_t> device() const { return {buffer_.as<std::int32_t>(), count}; }

 private:
  Buffer buffer_ = Buffer::device("values", count * sizeof(std::int32_t));
  Values source_;
};
INSTANTIATE_TEST_SUITE_P(Routes, DeviceCollectivesTest, test::all_routes(), test::route_name);

TEST_P(DeviceCollectivesTest, CallsTakeTheirPlaceInTheStream) {
  using enum CollectiveAlgorithm;
  const int ranks = comm.size();
  const int last = ranks - 1;
  for (const CollectiveAlgorithm algorithm : {automatic, mpi, hierarchical}) {
    DeviceCollectives collectives(comm, {.algorithm = algorithm});
    Graph graph;
    for (int round = 0; round < 3; ++round) {
      upload(ramp(round, comm.rank()));
      graph.run(stream, [&] { collectives.all_reduce(stream, device(), ReduceOp::sum); });
      EXPECT_EQ(download(), ramp(ranks * round, ranks * last / 2));
    }
    upload(ramp(1, -comm.rank()));
    collectives.reduce(stream, device(), ReduceOp::max, last);
    EXPECT_EQ(download(), ramp(1, comm.rank() == last ? 0 : -comm.rank()));

    upload(ramp(2, comm.rank()));
    collectives.broadcast(stream, device(), last);
    collectives.all_reduce(stream, device(), ReduceOp::bit_xor);
    collectives.all_reduce(stream, device().first(0), ReduceOp::sum);
    EXPECT_EQ(download(), ranks % 2 == 0 ? ramp(0, 0) : ramp(2, last));
  }
}

TEST_P(DeviceCollectivesTest, CountsThatDifferByWholeChunksAreReported) {
  if (comm.size() == 1) GTEST_SKIP() << "needs several ranks";
  DeviceCollectives collectives(comm, {.check = true});
  upload(ramp(0, 0));
  EXPECT_THAT([&] { collectives.all_reduce(stream, device().first(comm.rank() == 0 ? 256 : 512), ReduceOp::sum); },
              testing::ThrowsMessage<RunError>(testing::HasSubstr("the count is 256 on rank 0 but 512 on rank 1")));
  stream.fence();
}

}  // namespace
}  // namespace millrace
