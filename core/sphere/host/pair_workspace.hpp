#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "core/sphere/detail/transform_engine.hpp"
#include "core/sphere/host/packed_fft.hpp"
#include "core/sphere/sphere_layout.hpp"

namespace millrace::internal {

/// Where the cells of a set of wavenumbers lie.
template <class Real>
struct CellSet {
  Real* first_pair;
  std::ptrdiff_t pair_stride;
  std::vector<int> wavenumbers;
  std::vector<int> used;  ///< for each pair, how many of them the Legendre products do not skip
};

/// One thread's pair of latitudes. For the FFTs, lanes are fields; for column kernels, squares are transposed so that
/// lanes are grid points.
template <class Real>
class PairWorkspace {
 public:
  using Sets = std::vector<CellSet<Real>>;

  PairWorkspace(const EngineSetup<Real>& setup, const PackedFft<Real>& fft)
      : inputs_(setup.inputs),
        outputs_(setup.outputs),
        latitudes_(setup.tables.latitudes.data()),
        fft_(fft),
        blocks_(2 * setup.tables.sphere.grid().longitudes() / width),
        // An odd number of lines keeps the blocks out of one another's cache sets.
        block_stride_(((std::max(packs(inputs_), packs(outputs_)) * square + line - 1) / line | 1) * line),
        row_(zeros<Real*>("millrace::sphere::fft_row", blocks_ * square + 2 * group_size)),
        grid_(zeros<Real*>("millrace::sphere::pair_grid", (blocks_ + 1) * block_stride_)),
        cells_(setup.tables.sphere.grid().longitudes() / 2 + 1) {}

  void synthesize(const Sets& sets, int pair) {
    const int all = packs(inputs_);
    for (int pack = 0; pack < all; ++pack) {
      if (pack % group_packs == 0) list_cells(sets, pair, pack, all, row_.data() + blocks_ * square);
      fft_.backward(cells_.data(), pack % group_packs * cell_size<Real>, row_.data(), ahead_of(sets, pair, pack, all));
      to_points(row_.data(), inputs_of(0) + pack * square, blocks_, block_stride_);
    }
  }

  void analyze(const Sets& sets, int pair) {
    const int all = packs(outputs_);
    for (int pack = 0; pack < all; ++pack) {
      if (pack % group_packs == 0) list_cells(sets, pair, pack, all, row_.data() + blocks_ * square + group_size);
      from_points(outputs_of(0) + pack * square, row_.data(), blocks_, block_stride_, latitudes_[pair].analysis_weight);
      fft_.forward(row_.data(), cells_.data(), pack % group_packs * cell_size<Real>, ahead_of(sets, pair, pack, all));
    }
  }

  void compute_columns(int pair, const ColumnKernel<Real>& kernel) {
    const LatitudePair<Real> latitude = latitudes_[pair];
    for (int block = 0; block < blocks_; ++block) {
      kernel.compute({inputs_of(block), outputs_of(block), width, pair, block * pack_width<Real>,
                      latitude.northern_sin_latitude, latitude.cos_squared});
    }
  }

  void store_grid(int pair) {
    for (int block = 0; block < blocks_; ++block) {
      for (int field = 0; field < inputs_.fields; ++field)
        store_pack(inputs_.grid.at(pair, field) + block * width, load_pack(inputs_of(block) + field * width));
    }
  }

  void load_grid(int pair) {
    for (int block = 0; block < blocks_; ++block) {
      for (int field = 0; field < outputs_.fields; ++field)
        store_pack(outputs_of(block) + field * width, load_pack(outputs_.grid.at(pair, field) + block * width));
    }
  }

 private:
  static constexpr std::ptrdiff_t width = pack_width<Real>;
  static constexpr std::ptrdiff_t square = width * width;
  static constexpr std::ptrdiff_t line = 64 / sizeof(Real);
  static constexpr std::ptrdiff_t group_size = group_packs * cell_size<Real>;
  using P = Pack<Real>;

  static int packs(const TransformSide<Real>& side) { return static_cast<int>(side.fourier.lanes / width); }
  /// A block's outputs replace the inputs of the one before, which are still in the cache.
  Real* inputs_of(int block) const { return outputs_of(block + 1); }
  Real* outputs_of(int block) const { return grid_.data() + block * block_stride_; }

  void list_cells(const Sets& sets, int pair, int first_pack, int all, Real* spare) {
    if (first_pack == 0) std::ranges::fill(cells_, spare);
    for (const CellSet<Real>& set : sets) {
      Real* cell =
          set.first_pair + pair * set.pair_stride + group_offset<Real>(first_pack, all, 0, std::ssize(set.wavenumbers));
      const std::ptrdiff_t step = packs_in_group(first_pack, all) * cell_size<Real>;
      for (int index = 0; index < set.used[pair]; ++index, cell += step) cells_[set.wavenumbers[index]] = cell;
    }
  }

  /// A Pack's share of the next group, or of the next pair's first. With several sets it is one of them in turn.
  typename PackedFft<Real>::Ahead ahead_of(const Sets& sets, int pair, int pack, int all) const {
    const int place = pack % group_packs;
    const int own_packs = packs_in_group(pack - place, all);
    const int count = std::min(static_cast<int>(sets.size()), own_packs);
    const CellSet<Real>& set = sets[place % count];
    const int next = pack - place + own_packs == all ? 0 : pack - place + own_packs;
    const Real* const group = set.first_pair + (next == 0 ? pair + 1 : pair) * set.pair_stride +
                              group_offset<Real>(next, all, 0, std::ssize(set.wavenumbers));
    const int share = (set.used[pair] * packs_in_group(next, all) * count + own_packs - 1) / own_packs;
    return {group + place / count * share * cell_size<Real>, group + (place / count + 1) * share * cell_size<Real>};
  }

  /// Alternate lanes of a and b, from the lower or upper half of each 16 bytes.
  template <bool Upper, int... Lane>
  static KOKKOS_FORCEINLINE_FUNCTION P unpack(P a, P b, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(a, b, (Lane / 4 * 4 + Lane % 4 / 2 + (Upper ? 2 : 0) + Lane % 2 * width)...);
  }

  /// The rows of a square, transposed. With 32 bytes to a Pack the loads swap the halves, which shuffles are slow at.
  static KOKKOS_FORCEINLINE_FUNCTION void load_transposed(const Real* first, P* rows) {
#if defined(__AVX__) && !defined(__AVX512F__)
    const auto halves = [](const Real* low) {
      const auto* floats = reinterpret_cast<const float*>(low);
      return reinterpret_cast<P>(_mm256_loadu2_m128(floats + 4 * width, floats));
    };
#pragma GCC unroll 4
    for (int i = 0; i < width / 2; ++i) {
      rows[i] = halves(first + i * width);
      rows[i + width / 2] = halves(first + i * width + width / 2);
    }
    transpose<width / 4>(rows);
#else
#pragma GCC unroll 16
    for (int i = 0; i < width; ++i) rows[i] = load_pack(first + i * width);
    transpose(rows);
#endif
  }

  template <int Block = width / 2>
  static KOKKOS_FORCEINLINE_FUNCTION void transpose(P* rows) {
    constexpr auto lanes = std::make_integer_sequence<int, width>();
    if constexpr (sizeof(Real) == 4 && Block == 2) {
      // Swapping single floats takes two instructions a row, and unpacking them one.
#pragma GCC unroll 4
      for (P* four = rows; four < rows + width; four += 4) {
        const P mixed[4] = {unpack<false>(four[0], four[2], lanes), unpack<true>(four[0], four[2], lanes),
                            unpack<false>(four[1], four[3], lanes), unpack<true>(four[1], four[3], lanes)};
        four[0] = unpack<false>(mixed[0], mixed[2], lanes);
        four[1] = unpack<true>(mixed[0], mixed[2], lanes);
        four[2] = unpack<false>(mixed[1], mixed[3], lanes);
        four[3] = unpack<true>(mixed[1], mixed[3], lanes);
      }
    } else {
#pragma GCC unroll 16
      for (int row = 0; row < width; ++row) {
        if ((row & Block) != 0) continue;
        const P a = rows[row];
        rows[row] = interleave<Real, Block, false>(a, rows[row + Block], lanes);
        rows[row + Block] = interleave<Real, Block, true>(a, rows[row + Block], lanes);
      }
      if constexpr (Block > 1) transpose<Block / 2>(rows);
    }
  }

  [[gnu::noinline]] static void to_points(const Real* row, Real* points, int blocks, std::ptrdiff_t stride) {
    for (int block = 0; block < blocks; ++block, row += square, points += stride) {
      prefetch_run<square * sizeof(Real)>(points + 32 / width * stride);
      P rows[width];
#pragma GCC unroll 16
      for (int i = 0; i < width; i += 2) {
        const P even = load_pack(row + i * width);
        const P odd = load_pack(row + (i + 1) * width);
        rows[i] = even - odd;
        rows[i + 1] = even + odd;
      }
      transpose(rows);
#pragma GCC unroll 16
      for (int i = 0; i < width; ++i) store_pack(points + i * width, rows[i]);
    }
  }

  [[gnu::noinline]] static void from_points(const Real* points, Real* row, int blocks, std::ptrdiff_t stride,
                                            Real weight) {
    for (int block = 0; block < blocks; ++block, row += square, points += stride) {
      prefetch_run<square * sizeof(Real)>(points + 32 / width * stride);
      P rows[width];
      load_transposed(points, rows);
#pragma GCC unroll 16
      for (int i = 0; i < width; i += 2) {
        const P north = rows[i + 1] * weight;
        store_pack(row + i * width, north + rows[i] * weight);
        store_pack(row + (i + 1) * width, north - rows[i] * weight);
      }
    }
  }

  TransformSide<Real> inputs_;
  TransformSide<Real> outputs_;
  const LatitudePair<Real>* latitudes_;
  const PackedFft<Real>& fft_;
  int blocks_;  // of as many points as a Pack has
  std::ptrdiff_t block_stride_;
  DeviceView<Real*> row_;   // and then a group of zeros and a spare one
  DeviceView<Real*> grid_;  // [block][field][lane]
  std::vector<Real*> cells_;
};

}  // namespace millrace::internal
