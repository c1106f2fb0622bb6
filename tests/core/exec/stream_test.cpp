#include "core/exec/stream.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "core/exec/graph.hpp"
#include "core/exec/memory.hpp"
#include "core/exec/parallel.hpp"
#include "core/exec/pipeline.hpp"

namespace millrace::test {

// Long enough that a copy is still under way when a missing wait would let the next operation start.
constexpr int count = 1 << 22;

void scale_and_add(Stream& stream, const int* source, int* target, std::int64_t size, int factor, int term) {
  parallel_for(
      "millrace::test::scale_and_add", stream, size,
      KOKKOS_LAMBDA(std::int64_t i) { target[i] = factor * source[i] + term; });
}

void add_with_plain_kokkos(Stream& stream, const DeviceView<int*>& values, int term) {
  Kokkos::parallel_for(
      "millrace::test::add", Kokkos::RangePolicy<Exec>(stream.exec(), 0, values.size()),
      KOKKOS_LAMBDA(int i) { values(i) += term; });
}

PinnedView<int*> counting(int size) {
  PinnedView<int*> values("counting", size);
  std::iota(values.data(), values.data() + size, 0);
  return values;
}

int mismatches(const int* values, int size, int factor, int term) {
  int wrong = 0;
  for (int i = 0; i < size; ++i) wrong += values[i] != factor * i + term ? 1 : 0;
  return wrong;
}

TEST(Stream, RunsCopiesAndKernelsInOrder) {
  const auto source = counting(count);
  const PinnedView<int*> result("result", count);
  const auto device = zeros<int*>("device", count);
  Stream stream("test");
  deep_copy(stream, device, source);
  add_with_plain_kokkos(stream, device, 5);
  scale_and_add(stream, device.data(), device.data(), count, 2, 1);
  deep_copy(stream, result, device);
  stream.fence();
  EXPECT_EQ(mismatches(result.data(), count, 2, 11), 0);
}

TEST(Stream, EventsOrderThreeStreams) {
  const auto source = counting(count);
  const PinnedView<int*> result("result", count);
  const auto first = zeros<int*>("first", count);
  const auto second = zeros<int*>("second", count);
  Stream upload("upload");
  Stream relay("relay");
  Stream compute("compute");
  Event event;
  EXPECT_TRUE(event.done());
  for (int round = 1; round <= 4; ++round) {
    deep_copy(upload, first, source);
    upload.record(event);
    relay.wait(event);
    deep_copy(relay, second, first);
    relay.record(event);  // The wait above must keep to the record before it.
    compute.wait(event);
    scale_and_add(compute, second.data(), first.data(), count, round, 0);
    deep_copy(compute, result, first);
    compute.record(event);
    event.wait();
    EXPECT_TRUE(event.done());
    EXPECT_EQ(mismatches(result.data(), count, round, 0), 0);
  }
}

TEST(Stream, TakesMoreCopiesThanItsQueueHolds) {
  constexpr int copies = 2000;
  const auto source = counting(copies);
  const auto device = zeros<int*>("device", copies);
  Stream stream("test");
  for (int i = 0; i < copies; ++i) stream.copy_bytes(device.data() + i, source.data() + i, sizeof(int));
  EXPECT_EQ(mismatches(to_host(stream, device).data(), copies, 1, 0), 0);
}

TEST(Stream, RefusesViewsOfDifferentShapes) {
  Stream stream("test");
  EXPECT_THROW(deep_copy(stream, zeros<int**>("a", 2, 3), zeros<int**>("b", 3, 2)), std::invalid_argument);
}

TEST(Stream, EachHostThreadDrivesItsOwn) {
  constexpr int threads = 4;
  constexpr int size = 1 << 16;
  const auto source = counting(size);
  std::vector<Stream> streams;
  std::vector<DeviceView<int*>> devices;
  std::vector<PinnedView<int*>> results;
  for (int t = 0; t < threads; ++t) {
    streams.emplace_back("thread");
    devices.push_back(zeros<int*>("device", size));
    results.emplace_back("result", size);
  }
  std::vector<int> wrong(threads);
  const auto drive = [&](int t) {
    for (int round = 0; round < 20; ++round) {
      deep_copy(streams[t], devices[t], source);
      scale_and_add(streams[t], devices[t].data(), devices[t].data(), size, t, round);
      deep_copy(streams[t], results[t], devices[t]);
      streams[t].fence();
      wrong[t] += mismatches(results[t].data(), size, t, round);
    }
  };
  {
    std::vector<std::jthread> others;
    for (int t = 1; t < threads; ++t) others.emplace_back(drive, t);
    drive(0);
  }
  EXPECT_EQ(wrong, std::vector<int>(threads));
}

TEST(Graph, ReplaysKernelsAndHostActionsInOrder) {
  const auto value = zeros<int*>("value", 1);
  const PinnedView<int*> seen("seen", 1);
  std::vector<int> history;
  Stream stream("test");
  Graph graph;
  for (int step = 0; step < 5; ++step) {
    if (step == 3) graph.reset();
    graph.run(stream, [&] {
      scale_and_add(stream, value.data(), value.data(), 1, 1, 1);
      deep_copy(stream, seen, value);
      stream.on_host([&] {
        stream.fence();
        history.push_back(seen(0));
      });
      scale_and_add(stream, value.data(), value.data(), 1, 2, 0);
    });
  }
  EXPECT_EQ(history, (std::vector<int>{1, 3, 7, 15, 31}));
  EXPECT_EQ(to_host(stream, value)[0], 62);
}

TEST(Graph, TakesOtherArgumentsAndOtherLaunchesAfterAReset) {
  const auto value = zeros<int*>("value", 1);
  Stream stream("test");
  Graph graph;
  int expected = 0;
  for (const auto& [addend, launches] : {std::pair(1, 1), {10, 1}, {100, 2}, {1000, 2}, {10000, 1}}) {
    graph.reset();
    for (int step = 0; step < 3; ++step) {
      graph.run(stream, [&, add = addend, count = launches] {
        for (int i = 0; i < count; ++i) scale_and_add(stream, value.data(), value.data(), 1, 1, add);
      });
    }
    expected += 3 * launches * addend;
  }
  EXPECT_EQ(to_host(stream, value)[0], expected);
}

constexpr int chunk_size = 5000;

PipelineStages tripling(std::vector<int>& wrong_by_chunk) {
  return {
      .produce =
          [](std::int64_t chunk, std::span<std::byte> input) {
            auto* values = reinterpret_cast<int*>(input.data());
            std::iota(values, values + chunk_size, static_cast<int>(chunk));
          },
      .compute =
          [](std::int64_t /*chunk*/, Stream& stream, std::span<const std::byte> input, std::span<std::byte> output) {
            scale_and_add(stream, reinterpret_cast<const int*>(input.data()), reinterpret_cast<int*>(output.data()),
                          chunk_size, 3, 0);
          },
      .consume =
          [&wrong_by_chunk](std::int64_t chunk, std::span<const std::byte> output) {
            wrong_by_chunk[chunk] +=
                1 + mismatches(reinterpret_cast<const int*>(output.data()), chunk_size, 3, 3 * static_cast<int>(chunk));
          }};
}

TEST(Pipeline, ConsumesEachChunkOnceForAnyStreamsAndThreads) {
  for (const auto& [streams, threads] : {std::pair{1, 1}, {2, 1}, {3, 1}, {3, 2}, {4, 4}}) {
    Pipeline pipeline({chunk_size * sizeof(int), chunk_size * sizeof(int), streams, threads});
    for (const int chunks : {0, 1, 2, 11}) {
      std::vector<int> wrong(chunks, -1);
      pipeline.run(chunks, tripling(wrong));
      EXPECT_EQ(wrong, std::vector<int>(chunks)) << streams << " streams, " << threads << " threads";
    }
  }
}

TEST(Pipeline, ConsumesInOrderWhileLaterChunksAreInFlight) {
  Pipeline pipeline({8, 8, 3, 1});
  std::int64_t produced = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> consumed;
  pipeline.run(
      5, {.produce = [&](std::int64_t, std::span<std::byte>) { ++produced; },
          .compute = [](std::int64_t, Stream&, std::span<const std::byte>, std::span<std::byte>) {},
          .consume = [&](std::int64_t chunk, std::span<const std::byte>) { consumed.emplace_back(chunk, produced); }});
  EXPECT_EQ(consumed, (decltype(consumed){{0, 3}, {1, 4}, {2, 5}, {3, 5}, {4, 5}}));
}

TEST(Pipeline, RethrowsAnotherThreadsFailureAndCanRunAgain) {
  Pipeline pipeline({chunk_size * sizeof(int), chunk_size * sizeof(int), 4, 2});
  std::vector<int> wrong(9, -1);
  PipelineStages failing = tripling(wrong);
  failing.consume = [](std::int64_t chunk, std::span<const std::byte> /*output*/) {
    if (chunk == 3) throw std::domain_error("chunk 3");
  };
  EXPECT_THROW(pipeline.run(9, failing), std::domain_error);
  pipeline.run(9, tripling(wrong));
  EXPECT_EQ(wrong, std::vector<int>(9));
  EXPECT_THROW(Pipeline({8, 8, 1, 2}), std::invalid_argument);
}

}  // namespace millrace::test
