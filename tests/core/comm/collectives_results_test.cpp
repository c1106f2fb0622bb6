#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <type_traits>

#include "core/comm/collectives.hpp"
#include "tests/core/comm/layouts.hpp"

namespace millrace {
namespace {

using test::Groups;

constexpr std::size_t resident_bytes = std::size_t{3} << 20;

/// Any rank can compute any other's. Floating-point values are few and small, so sums and products are exact.
template <class T>
std::vector<T> input_of(int rank, std::size_t count, std::uint64_t seed) {
  std::mt19937_64 engine(seed * 1000 + static_cast<std::uint64_t>(rank));
  std::vector<T> values(count);
  for (T& value : values) {
    value = std::is_floating_point_v<T> ? static_cast<T>(static_cast<int>(engine() % 9) - 4) : static_cast<T>(engine());
  }
  return values;
}

template <class T>
T apply(ReduceOp op, T a, T b) {
  if (op == ReduceOp::min) return std::min(a, b);
  if (op == ReduceOp::max) return std::max(a, b);
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, std::uint64_t>;
  const auto x = static_cast<Wide>(+a);
  const auto y = static_cast<Wide>(+b);
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::bit_and) return static_cast<T>(x & y);
    if (op == ReduceOp::bit_or) return static_cast<T>(x | y);
    if (op == ReduceOp::bit_xor) return static_cast<T>(x ^ y);
  }
  return static_cast<T>(op == ReduceOp::sum ? x + y : x * y);
}

struct Trial {
  std::size_t count;
  ReduceOp op;
  bool resident;
  int root;
  std::uint64_t seed;
};

template <class T>
std::vector<T> serial_result(const Trial& trial, int ranks) {
  std::vector<T> result = input_of<T>(0, trial.count, trial.seed);
  for (int rank = 1; rank < ranks; ++rank) {
    const std::vector<T> other = input_of<T>(rank, trial.count, trial.seed);
    for (std::size_t i = 0; i < result.size(); ++i) result[i] = apply(trial.op, result[i], other[i]);
  }
  return result;
}

/// Runs all three calls, on a buffer with a guard on either side.
template <class T>
void check(Collectives& collectives, const Trial& trial) {
  SCOPED_TRACE(testing::Message() << trial.count << " of " << sizeof(T) << " bytes, op " << static_cast<int>(trial.op)
                                  << ", resident " << trial.resident << ", root " << trial.root);
  const Communicator comm = Communicator::world();
  const std::vector<T> input = input_of<T>(comm.rank(), trial.count, trial.seed);
  const std::vector<T> result = serial_result<T>(trial, comm.size());
  std::vector<T> storage(trial.count + 2);
  const std::span<T> guarded = trial.resident ? collectives.resident<T>().first(storage.size()) : storage;
  const std::span<T> values = guarded.subspan(1, trial.count);
  guarded.front() = guarded.back() = 77;

  std::ranges::copy(input, values.begin());
  collectives.all_reduce(values, trial.op);
  EXPECT_TRUE(std::ranges::equal(values, result)) << "all-reduce";

  std::ranges::copy(input, values.begin());
  collectives.reduce(values, trial.op, trial.root);
  EXPECT_TRUE(std::ranges::equal(values, comm.rank() == trial.root ? result : input)) << "reduce";

  collectives.broadcast(values, trial.root);
  EXPECT_TRUE(std::ranges::equal(values, result)) << "broadcast";
  EXPECT_TRUE(guarded.front() == 77 && guarded.back() == 77);
}

template <class Test>
void with_each_option_set(const Test& test) {
  const Communicator comm = Communicator::world();
  for (const CollectiveOptions& options : test::option_sets(comm.size(), resident_bytes)) {
    SCOPED_TRACE(testing::Message() << "algorithm " << static_cast<int>(options.algorithm) << ", groups "
                                    << testing::PrintToString(options.groups) << ", channels " << options.channels);
    Collectives collectives(comm, options);
    test(collectives, comm);
  }
}

TEST(Collectives, SumsOfEmptyTinyAndHugeBuffersAreExact) {
  with_each_option_set([](Collectives& collectives, const Communicator& comm) {
    // None, fewer than groups or channels, around a slot, and several rounds through the window.
    for (const std::size_t count : {0, 1, 2, 3, 5, 63, 256, 257, 512, 513, 140'001}) {
      for (const bool resident : {false, true}) {
        check<double>(collectives, {count, ReduceOp::sum, resident, static_cast<int>(count) % comm.size(), count});
      }
    }
  });
}

template <class T>
void check_each_operation(Collectives& collectives, int ranks, std::mt19937_64& engine) {
  for (int op = 0; op < (std::is_integral_v<T> ? 7 : 4); ++op) {
    const std::size_t count = engine() % (std::size_t{2} << engine() % 14);
    const bool resident = engine() % 2 == 0;
    const auto root = static_cast<int>(engine() % static_cast<unsigned>(ranks));
    check<T>(collectives, {count, static_cast<ReduceOp>(op), resident, root, engine()});
  }
}

template <class... T>
void check_each_type(Collectives& collectives, int ranks, std::mt19937_64& engine) {
  (check_each_operation<T>(collectives, ranks, engine), ...);
}

TEST(Collectives, RandomCallsOfEveryTypeAndOperationEqualASerialReduction) {
  std::mt19937_64 engine(2024);
  with_each_option_set([&](Collectives& collectives, const Communicator& comm) {
    check_each_type<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                    std::uint64_t, float, double>(collectives, comm.size(), engine);
  });
}

TEST(Collectives, ANanOnAnyRankSurvivesMinAndMax) {
  with_each_option_set([](Collectives& collectives, const Communicator& comm) {
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      std::vector<float> values(static_cast<std::size_t>(comm.size()), 1);
      values[static_cast<std::size_t>(comm.rank())] = std::numeric_limits<float>::quiet_NaN();
      collectives.all_reduce(std::span(values), op);
      EXPECT_THAT(values, testing::Each(testing::IsNan()));
    }
  });
}

/// Magnitudes so different that each order of summation rounds differently.
std::vector<float> rough_input(int rank, std::size_t count) {
  std::mt19937 engine(static_cast<unsigned>(rank) + 1);
  std::vector<float> values(count);
  for (float& value : values) {
    value = static_cast<float>(engine() % 1'000'001) - 500'000;
    value = std::ldexp(value, -static_cast<int>(engine() % 20));
  }
  return values;
}

/// The documented order for one channel: members in order, then round the ring from the group that the chunk names.
std::vector<float> sum_in_documented_order(const Groups& groups, std::size_t count) {
  std::vector<std::vector<float>> group_sums;
  for (const std::vector<int>& group : groups) {
    std::vector<float>& sum = group_sums.emplace_back(count, 0.0F);
    for (const int rank : group) std::ranges::transform(sum, rough_input(rank, count), sum.begin(), std::plus<>());
  }
  std::vector<float> result(count, 0.0F);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t chunk = i / (count / groups.size());
    for (std::size_t step = 0; step < groups.size(); ++step) result[i] += group_sums[(chunk + step) % groups.size()][i];
  }
  return result;
}

TEST(Collectives, RoundedSumsHaveTheSameBitsOnEveryRankAndTransport) {
  const Communicator comm = Communicator::world();
  for (const Groups& groups : test::group_layouts(comm.size())) {
    for (const std::size_t shared : {std::size_t{0}, 2 * resident_bytes}) {
      Collectives collectives(comm, {CollectiveAlgorithm::hierarchical, groups, 1, resident_bytes, shared});
      for (const std::size_t count : {12 * groups.size(), 6000 * groups.size()}) {
        const std::vector<float> expected = sum_in_documented_order(groups, count);
        std::vector<float> values = rough_input(comm.rank(), count);
        const std::span<float> resident = collectives.resident<float>().first(count);
        std::ranges::copy(values, resident.begin());
        collectives.all_reduce(std::span(values), ReduceOp::sum);
        collectives.all_reduce(resident, ReduceOp::sum);
        EXPECT_TRUE(values == expected && std::ranges::equal(resident, expected)) << testing::PrintToString(groups);
      }
    }
  }
}

TEST(Collectives, ManyCallsInARowNeverSeeAnotherCallsData) {
  const Communicator comm = Communicator::world();
  Collectives collectives(comm, {.algorithm = CollectiveAlgorithm::hierarchical});
  int wrong = 0;
  for (int call = 0; call < 3000; ++call) {
    std::vector<int> values(call % 3 == 0 ? 3000 : 3, call + comm.rank());
    int expected = call + call % comm.size();
    if (call % 4 == 0) {
      collectives.broadcast(std::span(values), call % comm.size());
    } else {
      collectives.all_reduce(std::span(values), ReduceOp::sum);
      expected = comm.size() * call + comm.size() * (comm.size() - 1) / 2;
    }
    wrong += std::ranges::count(values, expected) == std::ssize(values) ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace millrace
