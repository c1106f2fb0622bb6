// Four host threads, each driving a stream of its own. The main thread's stream then waits for them through events.

#include <algorithm>
#include <cstdio>
#include <thread>
#include <vector>

#include "core/exec/memory.hpp"
#include "core/exec/parallel.hpp"
#include "core/exec/runtime.hpp"

using millrace::DeviceView;
using millrace::Stream;

constexpr int threads = 4;
constexpr int length = 1000;

// Freeing a View stalls a GPU, and so other threads get only pointers.
void fill(Stream& stream, int* row, int value) {
  millrace::parallel_for(
      "example::fill", stream, length, KOKKOS_LAMBDA(std::int64_t i) { row[i] = value; });
}

void add_rows(Stream& stream, const DeviceView<int**>& rows, const DeviceView<int*>& sums) {
  const auto add = KOKKOS_LAMBDA(std::int64_t i) {
    for (int row = 0; row < threads; ++row) sums(i) += rows(row, i);
  };
  millrace::parallel_for("example::add_rows", stream, length, add);
}

int main() {
  const millrace::Runtime runtime;
  const auto rows = millrace::zeros<int**>("example::rows", threads, length);
  const auto sums = millrace::zeros<int*>("example::sums", length);
  std::vector<millrace::Event> filled(threads);
  std::vector<Stream> streams;
  streams.reserve(threads);
  for (int t = 0; t < threads; ++t) streams.emplace_back("worker " + std::to_string(t));

  std::vector<std::thread> workers;
  workers.reserve(threads);
  for (int t = 0; t < threads; ++t) {
    workers.emplace_back([&, t] {
      fill(streams[t], rows.data() + t * rows.stride(0), t + 1);
      streams[t].record(filled[t]);
    });
  }
  for (std::thread& worker : workers) worker.join();  // All is enqueued now, but perhaps not done.

  Stream last("sum");
  for (const millrace::Event& event : filled) last.wait(event);
  add_rows(last, rows, sums);
  const std::vector<int> result = millrace::to_host(last, sums);
  std::printf("1 + 2 + 3 + 4 = %d\n", result.front());
  return std::count(result.begin(), result.end(), 10) == length ? 0 : 1;
}
