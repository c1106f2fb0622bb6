#include "core/linalg/detail/normal_equations.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/exec/buffer.hpp"
#include "core/exec/detail/pack.hpp"
#include "core/exec/host/pack_transpose.hpp"
#include "core/exec/host/tasks.hpp"

// A run of rows is repacked into strips, each one Pack wide and contiguous. Both factors of a tile of the product are
// read from these strips, and the tile stays in registers until the run is through.

namespace millrace::detail {
namespace {

constexpr int tile_packs = 3;

template <class Real>
struct Tiling {
  static constexpr int width = pack_width<Real>;
  static constexpr int columns = tile_packs * width;
  static constexpr int rows = std::min(width, pack_bytes == 64 ? 8 : 4);  // AVX-512 has 32 registers, the rest 16.
  static constexpr int run_rows = 384;
  /// The extra Pack keeps strips from sharing cache sets.
  static constexpr std::ptrdiff_t strip_size = (run_rows + 1) * width;

  static int padded(int parameters) { return (parameters + columns) / columns * columns; }
};

template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void add_widened(double* target, Pack<Real> values) {
  // NOLINTNEXTLINE(modernize-use-using): GCC needs the typedef
  typedef double Wide __attribute__((vector_size(pack_width<Real> * sizeof(double)), aligned(sizeof(double))));
  *reinterpret_cast<Wide*>(target) += __builtin_convertvector(values, Wide);
}

template <class Real>
void add_tile(const Real* left, const Real* right, int run, double* target, std::ptrdiff_t stride) {
  using Tile = Tiling<Real>;
  for (int row = 0; row < Tile::rows; ++row) {
    for (int column = 0; column < Tile::columns; column += 8) __builtin_prefetch(target + row * stride + column, 1, 2);
  }
  Pack<Real> sums[Tile::rows][tile_packs] = {};
  for (int k = 0; k < run; ++k, left += Tile::width, right += Tile::width) {
    Pack<Real> factors[tile_packs];
#pragma GCC unroll 3
    for (int pack = 0; pack < tile_packs; ++pack) factors[pack] = load_pack(right + pack * Tile::strip_size);
#pragma GCC unroll 8
    for (int row = 0; row < Tile::rows; ++row) {
#pragma GCC unroll 3
      for (int pack = 0; pack < tile_packs; ++pack) sums[row][pack] += left[row] * factors[pack];
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < Tile::rows; ++row) {
#pragma GCC unroll 3
    for (int pack = 0; pack < tile_packs; ++pack) {
      add_widened<Real>(target + row * stride + pack * Tile::width, sums[row][pack]);
    }
  }
}

}  // namespace

template <class Real>
struct NormalEquations<Real>::Impl {
  using Tile = Tiling<Real>;

  Impl(Stream& on, int count) : stream(on), parameters(count) {
    // The right factor of a block stays in the second-level cache; smaller blocks give every thread enough of them.
    block_size = 192;
    while (block_size > 48 && (size / block_size) * (size / block_size) < 16 * thread_count()) block_size /= 2;
    for (int column = 0; column < size; column += block_size) {
      for (int row = column + block_size; row < size; row += block_size) blocks.emplace_back(row, column);
    }
    for (int first = 0; first < size; first += block_size) blocks.emplace_back(first, first);  // Half the work: last.
  }

  Real* strip(int column) const { return strips.template as<Real>() + column / Tile::width * Tile::strip_size; }

  /// Appends rows [first, first + rows) to the run, for the columns of one tile.
  void gather(const MatrixRef<const Real>& jacobian, const Real* residuals, int first, int rows, int group) {
    decltype(Pack<Real>{} != 0) nonzero{};
    for (int column = group * Tile::columns; column < (group + 1) * Tile::columns; column += Tile::width) {
      Real* target = strip(column) + gathered * Tile::width;
      const int lanes = std::clamp(parameters - column, 0, Tile::width);
      if (jacobian.transposed) {
        gather_transposed(jacobian.data + first, jacobian.row_stride, column, lanes, rows, target);
      } else {
        for (int row = 0; row < rows; ++row) {
          const Real* source = jacobian.data + (first + row) * jacobian.row_stride + std::min(column, parameters);
          __builtin_prefetch(source + 16 * jacobian.row_stride);
          store_pack(target + row * Tile::width, load_pack(source, lanes));
        }
      }
      if (parameters - column == lanes && lanes < Tile::width) {
        for (int row = 0; row < rows; ++row) target[row * Tile::width + lanes] = residuals[first + row];
      }
      for (int row = 0; row < rows; ++row) nonzero |= load_pack(target + row * Tile::width) != 0;
    }
    for (int lane = 0; lane < Tile::width; ++lane) used[group] |= static_cast<int>(nonzero[lane] != 0);
  }

  static void gather_transposed(const Real* source, std::int64_t stride, int column, int lanes, int rows,
                                Real* target) {
    Real square[Tile::width * Tile::width] = {};
    Real turned[Tile::width * Tile::width];
    for (int row = 0; row < rows; row += Tile::width) {
      const int count = std::min(Tile::width, rows - row);
      for (int lane = 0; lane < lanes; ++lane) {
        store_pack(square + lane * Tile::width, load_pack(source + (column + lane) * stride + row, count));
      }
      transpose_packs(square, turned);
      std::copy_n(turned, count * Tile::width, target + row * Tile::width);
    }
  }

  void add_block(int first_row, int first_column) const {
    for (int row = first_row; row < std::min(first_row + block_size, parameters + 1); row += Tile::rows) {
      if (used[row / Tile::columns] == 0) continue;
      const int end = std::min(first_column + block_size, row + Tile::rows);
      for (int column = first_column; column < end; column += Tile::columns) {
        if (used[column / Tile::columns] == 0) continue;
        add_tile(strip(row) + row % Tile::width, strip(column), gathered, sum_row(row) + column, size);
      }
    }
  }

  void add_run() {
    if (gathered == 0) return;
    for_each_task("millrace::linalg::normal_product", stream, static_cast<int>(blocks.size()),
                  [&](int task, int /*worker*/) { add_block(blocks[task].first, blocks[task].second); });
    forget_run();
  }

  void forget_run() {
    gathered = 0;
    std::fill(used.begin(), used.end(), 0);
  }

  double* sum_row(std::int64_t row) const { return sums.template as<double>() + row * size; }

  Stream& stream;
  int parameters;
  int size = Tile::padded(parameters);
  Buffer sums = Buffer::device("millrace::linalg::normal_sums", sizeof(double) * size * size);
  Buffer strips =
      Buffer::device("millrace::linalg::normal_strips", sizeof(Real) * (size / Tile::width) * Tile::strip_size);
  /// For the columns of each tile, whether the run has anything but zeros there.
  std::vector<int> used = std::vector<int>(size / Tile::columns);
  std::vector<std::pair<int, int>> blocks;
  int block_size = 0;
  int gathered = 0;
};

template <class Real>
NormalEquations<Real>::NormalEquations(Stream& stream, int parameters)
    : impl_(std::make_unique<Impl>(stream, parameters)) {
  clear();
}

template <class Real>
NormalEquations<Real>::~NormalEquations() = default;

template <class Real>
double NormalEquations<Real>::bytes_needed(int parameters) {
  const double size = parameters + double{Tiling<Real>::columns};
  return size * (size * sizeof(double) + (Tiling<Real>::run_rows + 1) * sizeof(Real));
}

template <class Real>
void NormalEquations<Real>::clear() {
  Impl& self = *impl_;
  self.forget_run();
  parallel_for("millrace::linalg::normal_clear", self.stream, self.size,
               [&](std::int64_t row) { std::fill_n(self.sum_row(row), self.size, 0.0); });
}

template <class Real>
void NormalEquations<Real>::add(const MatrixRef<const Real>& jacobian, const Real* residuals, int rows) {
  Impl& self = *impl_;
  for (int first = 0; first < rows;) {
    const int count = std::min(rows - first, Tiling<Real>::run_rows - self.gathered);
    parallel_for("millrace::linalg::normal_gather", self.stream, static_cast<std::int64_t>(self.used.size()),
                 [&](std::int64_t group) { self.gather(jacobian, residuals, first, count, static_cast<int>(group)); });
    first += count;
    self.gathered += count;
    if (self.gathered == Tiling<Real>::run_rows) self.add_run();
  }
}

template <class Real>
NormalSums NormalEquations<Real>::finish() {
  impl_->add_run();
  return {impl_->sum_row(0), impl_->parameters, impl_->size};
}

template class NormalEquations<float>;
template class NormalEquations<double>;

}  // namespace millrace::detail
