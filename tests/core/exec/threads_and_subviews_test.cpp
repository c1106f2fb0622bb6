#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "core/exec/memory.hpp"
#include "core/exec/parallel.hpp"

namespace millrace::test {

constexpr int threads = 4;
constexpr int side = 12;

template <class Cube>
void number_elements(Stream& stream, const Cube& cube, int first) {
  const int layers = cube.extent_int(2);
  parallel_for(
      "millrace::test::number", stream, cube.extent_int(0), cube.extent_int(1), KOKKOS_LAMBDA(int i, int j) {
        for (int k = 0; k < layers; ++k) cube(i, j, k) = first + 10'000 * i + 100 * j + k;
      });
}

/// Every thread numbers its layers of a cube, which are strided, and `copy` brings them into its layers of `host`.
template <class Host, class Copy>
void expect_threads_to_fill(const Host& host, const Copy& copy) {
  const auto device = zeros<int***>("device", side, side, side);
#pragma omp parallel for num_threads(threads)
  for (int thread = 0; thread < threads; ++thread) {
    Stream stream("own");
    const std::pair own(thread * side / threads, (thread + 1) * side / threads);
    const auto layers = Kokkos::subview(device, Kokkos::ALL, Kokkos::ALL, own);
    number_elements(stream, layers, own.first + 1);
    copy(stream, Kokkos::subview(host, Kokkos::ALL, Kokkos::ALL, own), layers);
    stream.fence();
  }
  for (int i = 0; i < side; ++i) {
    for (int j = 0; j < side; ++j) {
      for (int k = 0; k < side; ++k) ASSERT_EQ(host(i, j, k), 1 + 10'000 * i + 100 * j + k);
    }
  }
}

TEST(OpenMpThreads, CopySubviewsToPinnedMemory) {
  expect_threads_to_fill(PinnedView<int***>("host", side, side, side), deep_copy);
}

TEST(OpenMpThreads, CopySubviewsToOrdinaryMemoryOfAnotherLayout) {
  expect_threads_to_fill(Kokkos::View<int***, Kokkos::LayoutLeft, Kokkos::HostSpace>("host", side, side, side),
                         deep_copy);
}

TEST(OpenMpThreads, CopySubviewsWithKokkos) {
  expect_threads_to_fill(
      PinnedView<int***>("host", side, side, side),
      [](Stream& stream, const auto& target, const auto& source) { Kokkos::deep_copy(stream.exec(), target, source); });
}

TEST(Stream, OrdersTheCopiesOfKokkosWithItsOwnWork) {
  const auto device = zeros<int***>("device", side, side, side), second = zeros<int***>("second", side, side, side);
  const PinnedView<int***> host("host", side, side, side);
  Stream stream("test");
  number_elements(stream, device, 7);
  deep_copy(stream, second, device);
  Kokkos::deep_copy(stream.exec(), Kokkos::subview(second, 0, Kokkos::ALL, Kokkos::ALL), -1);
  Kokkos::deep_copy(stream.exec(), host, second);
  stream.fence();
  EXPECT_EQ(host(0, 3, 4), -1);
  EXPECT_EQ(host(2, 3, 4), 20'311);
}

TEST(Stream, UploadsIntoASubviewAndDownloadsOne) {
  const auto device = zeros<int**>("device", 3, 4);
  const PinnedView<int*> column("column", 3);
  for (int i = 0; i < 3; ++i) column(i) = i + 1;
  Stream stream("test");
  deep_copy(stream, Kokkos::subview(device, Kokkos::ALL, 2), column);
  EXPECT_EQ(to_host(stream, device), (std::vector{0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0}));
  EXPECT_EQ(to_host(stream, Kokkos::subview(device, std::pair(1, 3), std::pair(1, 3))), (std::vector{0, 2, 0, 3}));
}

std::atomic<int> launching{0}, overlaps{0};

/// Kokkos copies a functor while it launches it.
struct NoticesOtherLaunches {
  NoticesOtherLaunches() = default;
  KOKKOS_FUNCTION NoticesOtherLaunches(const NoticesOtherLaunches&) {
#ifndef __CUDA_ARCH__
    overlaps += launching++ > 0 ? 1 : 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    --launching;
#endif
  }
  NoticesOtherLaunches& operator=(const NoticesOtherLaunches&) = delete;
  KOKKOS_FUNCTION void operator()(std::int64_t) const {}
};

TEST(OpenMpThreads, TakeTurnsInsideKokkosToLaunchOneKernel) {
  std::vector<Stream> streams;
  streams.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) streams.emplace_back("own");
#pragma omp parallel for num_threads(threads)
  for (int thread = 0; thread < threads; ++thread) {
    parallel_for("millrace::test::nothing", streams[thread], 1, NoticesOtherLaunches());
  }
  EXPECT_EQ(overlaps, 0);
}

}  // namespace millrace::test
