#include "core/linalg/detail/cholesky.hpp"

#include <algorithm>
#include <cmath>

#include "core/exec/buffer.hpp"
#include "core/exec/host/tasks.hpp"
#include "core/linalg/detail/linalg_work.hpp"
#include "core/linalg/host/strip_product.hpp"
#include "core/profile/profile.hpp"

// Not LAPACK: OpenBLAS's threads compete with OpenMP's long after a call, and its roundings depend on their number,
// whereas ranks that solve the same system must get the same bits.

namespace millrace::detail {
namespace {

constexpr int panel_columns = 96;
using Panel = StripProduct<double, panel_columns>;

double dot(const double* a, const double* b, int count) {
  Pack<double> sums{};
  for (int i = 0; i < count; i += Panel::width) {
    const int lanes = std::min(count - i, Panel::width);
    sums += load_pack(a + i, lanes) * load_pack(b + i, lanes);
  }
  double sum = 0;
  for (int lane = 0; lane < Panel::width; ++lane) sum += sums[lane];
  return sum;
}

}  // namespace

/// Factors a panel of columns at a time, and subtracts its square from the rest. The matrix is padded to whole tiles
/// with rows of the identity.
struct Cholesky::Impl {
  double* row(std::int64_t index) const { return factor.as<double>() + index * padded; }

  bool factor_corner(int first, int end) const {
    for (int j = first; j < end; ++j) {
      const double square = row(j)[j] - dot(row(j) + first, row(j) + first, j - first);
      if (square <= 0 || !std::isfinite(square)) return false;
      row(j)[j] = std::sqrt(square);
      for (int i = j + 1; i < end; ++i) {
        row(i)[j] = (row(i)[j] - dot(row(i) + first, row(j) + first, j - first)) / row(j)[j];
      }
    }
    return true;
  }

  /// Finishes the panel's part of the rows of one tile, and leaves it transposed in the strips too.
  void finish_rows(int first, int top) const {
    for (int i = top; i < top + Panel::tile_columns; ++i) {
      for (int k = 0; k < panel_columns; ++k) panel.column_at(i)[k * Panel::width] = row(i)[first + k];
    }
    double* strips = panel.column_at(top);
    const auto at = [&](int pack, int k) { return strips + pack * Panel::strip_size + k * Panel::width; };
    for (int k = 0; k < panel_columns; ++k) {
      const double* corner = row(first + k) + first;
      Pack<double> sums[Panel::tile_packs] = {};
      for (int m = 0; m < k; ++m) {
        for (int pack = 0; pack < Panel::tile_packs; ++pack) sums[pack] += corner[m] * load_pack(at(pack, m));
      }
      for (int pack = 0; pack < Panel::tile_packs; ++pack) {
        store_pack(at(pack, k), (load_pack(at(pack, k)) - sums[pack]) / corner[k]);
      }
    }
    for (int i = top; i < top + Panel::tile_columns; ++i) {
      for (int k = 0; k < panel_columns; ++k) row(i)[first + k] = panel.column_at(i)[k * Panel::width];
    }
  }

  void subtract_from_rows(int first_column, int top) const {
    for (int column = first_column; column <= top; column += Panel::tile_columns) {
      for (int i = top; i < top + Panel::tile_columns; i += Panel::tile_rows) {
        panel.add_tile(i, column, -1, row(0), padded);
      }
    }
  }

  Stream& stream;
  int size;
  int padded = Panel::whole_tiles(size);
  Buffer factor = Buffer::device("millrace::linalg::cholesky_factor", sizeof(double) * padded * padded);
  Buffer panel_strips = Buffer::device("millrace::linalg::cholesky_panel", Panel::bytes(padded));
  Panel panel{panel_strips.as<double>(), panel_columns};
};

Cholesky::Cholesky(Stream& stream, int size) : impl_(std::make_unique<Impl>(Impl{stream, size})) {}

Cholesky::~Cholesky() = default;

bool Cholesky::factor(const double* lower, std::int64_t stride, double shift) {
  const Impl& self = *impl_;
  const Region region("millrace::linalg::cholesky", self.stream, cholesky_work(self.size));
  parallel_for("millrace::linalg::cholesky_copy", self.stream, self.padded, [&](std::int64_t i) {
    const std::int64_t given = i < self.size ? i + 1 : 0;
    if (given > 0) std::copy_n(lower + i * stride, given, self.row(i));
    std::fill(self.row(i) + given, self.row(i) + Panel::whole_tiles(static_cast<int>(i) + 1), 0.0);
    self.row(i)[i] += given > 0 ? shift : 1;
  });
  for (int first = 0; first < self.padded; first += panel_columns) {
    const int end = std::min(first + panel_columns, self.padded);
    if (!self.factor_corner(first, end)) return false;
    const int tiles = (self.padded - end) / Panel::tile_columns;
    parallel_for("millrace::linalg::cholesky_panel", self.stream, tiles, [&](std::int64_t tile) {
      self.finish_rows(first, end + static_cast<int>(tile) * Panel::tile_columns);
    });
    for_each_task("millrace::linalg::cholesky_update", self.stream, tiles, [&](int task, int /*worker*/) {
      self.subtract_from_rows(end, self.padded - (task + 1) * Panel::tile_columns);  // The longest rows first.
    });
  }
  return true;
}

void Cholesky::solve(double* vector) {
  const Impl& self = *impl_;
  const Region region("millrace::linalg::substitution", self.stream, substitution_work(self.size));
  self.stream.fence();
  for (int i = 0; i < self.size; ++i) vector[i] = (vector[i] - dot(self.row(i), vector, i)) / self.row(i)[i];
  for (int i = self.size - 1; i >= 0; --i) {
    const double* row = self.row(i);
    const double value = vector[i] /= row[i];
    for (int j = 0; j < i; ++j) vector[j] -= value * row[j];
  }
}

}  // namespace millrace::detail
