// Each thread of an OpenMP region launches on a stream of its own, and copies its columns of a matrix back on it.

#include <cstdio>
#include <utility>

#include "core/exec/memory.hpp"
#include "core/exec/parallel.hpp"
#include "core/exec/runtime.hpp"

using millrace::Stream;

constexpr int parts = 4;
constexpr int rows = 100;
constexpr int width = 50;  // of a part

template <class Columns>
void number(Stream& stream, const Columns& columns, int first_column) {
  millrace::parallel_for(
      "example::number", stream, rows, width,
      KOKKOS_LAMBDA(int row, int column) { columns(row, column) = row * parts * width + first_column + column; });
}

int main() {
  const millrace::Runtime runtime;
  const auto device = millrace::zeros<int**>("example::device", rows, parts * width);
  const millrace::PinnedView<int**> host("example::host", rows, parts * width);

#pragma omp parallel for num_threads(parts)
  for (int part = 0; part < parts; ++part) {
    Stream stream("part");  // Making one stalls a GPU, so a program that loops keeps its streams.
    const std::pair own(part * width, (part + 1) * width);
    const auto columns = Kokkos::subview(device, Kokkos::ALL, own);
    number(stream, columns, own.first);
    millrace::deep_copy(stream, Kokkos::subview(host, Kokkos::ALL, own), columns);
    // Or: Kokkos::deep_copy(stream.exec(), Kokkos::subview(host, Kokkos::ALL, own), columns);
    stream.fence();  // waits for this stream alone
  }

  int right = 0;
  for (int i = 0; i < rows * parts * width; ++i) right += host.data()[i] == i ? 1 : 0;
  std::printf("%d of %d elements are right\n", right, rows * parts * width);
  return right == rows * parts * width ? 0 : 1;
}
