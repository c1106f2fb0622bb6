#include "core/linalg/detail/normal_equations.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/exec/buffer.hpp"
#include "core/exec/detail/pack.hpp"
#include "core/exec/detail/pack_transpose.hpp"
#include "core/exec/host/tasks.hpp"
#include "core/linalg/detail/linalg_work.hpp"
#include "core/linalg/host/strip_product.hpp"
#include "core/profile/profile.hpp"

namespace millrace::detail {

template <class Real>
using RunOfRows = StripProduct<Real, 384>;

template <class Real>
struct NormalEquations<Real>::Impl {
  using Run = RunOfRows<Real>;

  Impl(Stream& on, int count) : stream(on), parameters(count) {
    // The right factor of a block stays in the second-level cache; smaller blocks give every thread enough of them.
    block_size = 192;
    while (block_size > 48 && (size / block_size) * (size / block_size) < 16 * thread_count()) block_size /= 2;
    for (int column = 0; column < size; column += block_size) {
      for (int row = column + block_size; row < size; row += block_size) blocks.emplace_back(row, column);
    }
    for (int first = 0; first < size; first += block_size) blocks.emplace_back(first, first);  // Half the work: last.
  }

  /// Appends rows [first, first + rows) to the run, for the columns of one tile.
  void gather(const MatrixRef<const Real>& jacobian, const Real* residuals, int first, int rows, int group) {
    decltype(Pack<Real>{} != 0) nonzero{};
    for (int column = group * Run::tile_columns; column < (group + 1) * Run::tile_columns; column += Run::width) {
      Real* target = run.column_at(column) + run.rows * Run::width;
      const int lanes = std::clamp(parameters - column, 0, Run::width);
      if (jacobian.transposed) {
        gather_transposed(jacobian.data + first, jacobian.row_stride, column, lanes, rows, target);
      } else {
        for (int row = 0; row < rows; ++row) {
          const Real* source = jacobian.data + (first + row) * jacobian.row_stride + std::min(column, parameters);
          __builtin_prefetch(source + 16 * jacobian.row_stride);
          store_pack(target + row * Run::width, load_pack(source, lanes));
        }
      }
      if (parameters - column == lanes && lanes < Run::width) {
        for (int row = 0; row < rows; ++row) target[row * Run::width + lanes] = residuals[first + row];
      }
      for (int row = 0; row < rows; ++row) nonzero |= load_pack(target + row * Run::width) != 0;
    }
    for (int lane = 0; lane < Run::width; ++lane) used[group] |= static_cast<int>(nonzero[lane] != 0);
  }

  static void gather_transposed(const Real* source, std::int64_t stride, int column, int lanes, int rows,
                                Real* target) {
    Real square[Run::width * Run::width] = {};
    Real turned[Run::width * Run::width];
    for (int row = 0; row < rows; row += Run::width) {
      const int count = std::min(Run::width, rows - row);
      for (int lane = 0; lane < lanes; ++lane) {
        store_pack(square + lane * Run::width, load_pack(source + (column + lane) * stride + row, count));
      }
      transpose_packs(square, turned);
      std::copy_n(turned, count * Run::width, target + row * Run::width);
    }
  }

  void add_block(int first_row, int first_column) const {
    for (int row = first_row; row < std::min(first_row + block_size, parameters + 1); row += Run::tile_rows) {
      if (used[row / Run::tile_columns] == 0) continue;
      const int end = std::min(first_column + block_size, row + Run::tile_rows);
      for (int column = first_column; column < end; column += Run::tile_columns) {
        if (used[column / Run::tile_columns] == 0) continue;
        run.add_tile(row, column, 1, sum_row(0), size);
      }
    }
  }

  void add_run() {
    if (run.rows == 0) return;
    const int columns = static_cast<int>(std::ranges::count(used, 1)) * Run::tile_columns;
    const Region region("millrace::linalg::normal_product", stream,
                        square_work<Real>(run.rows, std::min(columns, parameters + 1)));
    for_each_task("millrace::linalg::normal_product", stream, static_cast<int>(blocks.size()),
                  [&](int task, int /*worker*/) { add_block(blocks[task].first, blocks[task].second); });
    forget_run();
  }

  void forget_run() {
    run.rows = 0;
    std::fill(used.begin(), used.end(), 0);
  }

  double* sum_row(std::int64_t row) const { return sums.template as<double>() + row * size; }

  Stream& stream;
  int parameters;
  int size = Run::whole_tiles(parameters + 1);
  Buffer sums = Buffer::device("millrace::linalg::normal_sums", sizeof(double) * size * size);
  Buffer strips = Buffer::device("millrace::linalg::normal_strips", Run::bytes(size));
  /// For the columns of each tile, whether the run has anything but zeros there.
  std::vector<int> used = std::vector<int>(size / Run::tile_columns);
  std::vector<std::pair<int, int>> blocks;
  int block_size = 0;
  Run run{strips.template as<Real>(), 0};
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
  const double size = parameters + double{RunOfRows<Real>::tile_columns};
  return size * (size * sizeof(double) + (RunOfRows<Real>::most_rows + 1) * sizeof(Real));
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
    const int count = std::min(rows - first, RunOfRows<Real>::most_rows - self.run.rows);
    parallel_for("millrace::linalg::normal_gather", self.stream, static_cast<std::int64_t>(self.used.size()),
                 [&](std::int64_t group) { self.gather(jacobian, residuals, first, count, static_cast<int>(group)); });
    first += count;
    self.run.rows += count;
    if (self.run.rows == RunOfRows<Real>::most_rows) self.add_run();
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
