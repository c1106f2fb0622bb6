// Squares 64 chunks of numbers. While one chunk is computed, the next is uploaded and the last is downloaded.

#include "core/exec/pipeline.hpp"

#include <cstdio>
#include <numeric>

#include "core/exec/parallel.hpp"
#include "core/exec/runtime.hpp"

using Number = std::int64_t;
constexpr Number chunks = 64;
constexpr Number length = 1024;

void square(Number /*chunk*/, millrace::Stream& stream, std::span<const std::byte> input, std::span<std::byte> output) {
  const auto* in = reinterpret_cast<const Number*>(input.data());
  auto* out = reinterpret_cast<Number*>(output.data());
  millrace::parallel_for(
      "example::square", stream, length, KOKKOS_LAMBDA(Number i) { out[i] = in[i] * in[i]; });
}

int main() {
  const millrace::Runtime runtime;
  Number sum = 0;
  const auto count_up = [](Number chunk, std::span<std::byte> input) {
    auto* values = reinterpret_cast<Number*>(input.data());
    std::iota(values, values + length, chunk * length + 1);
  };
  const auto add_up = [&](Number /*chunk*/, std::span<const std::byte> output) {
    const auto* values = reinterpret_cast<const Number*>(output.data());
    sum = std::accumulate(values, values + length, sum);
  };
  millrace::Pipeline pipeline({.input_bytes = length * sizeof(Number), .output_bytes = length * sizeof(Number)});
  pipeline.run(chunks, {count_up, square, add_up});

  constexpr Number n = chunks * length;
  std::printf("The squares of 1 to %lld add up to %lld\n", static_cast<long long>(n), static_cast<long long>(sum));
  return sum == n * (n + 1) * (2 * n + 1) / 6 ? 0 : 1;
}
