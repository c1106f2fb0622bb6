#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/exec/unroll.hpp"
#include "core/sphere/detail/transform_engine.hpp"
#include "core/sphere/host/cells.hpp"
#include "core/sphere/sphere_layout.hpp"

namespace millrace::internal {

/// The Legendre products C = A B of one direction, straight from where the matrices lie: at these sizes BLAS spends
/// much of its time repacking them. A is the table, without its zeros near the pole. A tile of C has some rows, and the
/// real and imaginary parts of a Pack of fields.
template <class Real, bool Analysis>
class PackedLegendre {
 public:
  /// The synthesis leaves out the cells that would be zero, unless `fills_poles`.
  PackedLegendre(const HarmonicTables<Real>& tables, const TransformSide<Real>& side, bool fills_poles)
      : table_(tables.legendre.data()),
        spectral_(side.spectral),
        fourier_(side.fourier.legendre_side),
        pairs_(tables.sphere.layout().all_pairs()),
        lanes_(side.fourier.lanes),
        pair_stride_(side.fourier.legendre_pair_stride),
        exceeds_cache_(pairs_ * pair_stride_ * sizeof(Real) > cache_bytes) {
    const SphereLayout& layout = tables.sphere.layout();
    for (const WavenumberRows& wavenumber : layout.wavenumbers)
      plans_.push_back(plan(tables.polar_pairs, wavenumber, layout.grid.truncation(), fills_poles));
  }

  /// For some of this rank's wavenumbers.
  void run(int first, int end) const {
    constexpr std::ptrdiff_t run_size = group_bytes / sizeof(Real);
    const auto packs = static_cast<int>(lanes_ / width);
    for (int index = first; index < end; ++index) {
      const Plan& plan = plans_[index];
      const auto tiles = static_cast<int>(plan.tiles.size());
      const bool last = index + 1 == end;
      const Plan& next = plans_[last ? index : index + 1];
      Ahead spectra(spectral_ + 2 * lanes_ * next.first_row, run_size,
                    last ? 0 : static_cast<int>(2 * lanes_ * (next.half + next.degrees) / run_size), tiles * packs);
      for (int group = 0; group < packs; group += group_packs) {
        const int count = packs_in_group(group, packs);
        const bool wraps = group + count == packs;
        const Real* const next_group = wraps ? cells_of(index + 1, 0) : cells_of(index, group + count);
        const int polar = wraps ? next.polar_pairs : plan.polar_pairs;
        Ahead cells(next_group + polar * pair_stride_, pair_stride_,
                    Analysis && exceeds_cache_ ? static_cast<int>(pairs_) - polar : 0, tiles * count);
        for (int pack = 0; pack < count; ++pack) {
          Real* const spectral = spectral_ + (group + pack) * width;
          Real* const fourier = cells_of(index, group) + pack * cell_size<Real>;
          const std::ptrdiff_t to_next = pack + 1 < count ? cell_size<Real> : next_group - fourier;
          for (const Tile& tile : plan.tiles) {
            const Real* const b = (Analysis ? fourier : spectral) + tile.b;
            Real* const c = (Analysis ? spectral : fourier) + tile.c;
            if constexpr (Analysis) {
              cells.fetch();
              fetch_later_spectra(c, pack);
              if (tile.fetches) {
                multiply<tile_rows, true>(tile, b, c, to_next);
                continue;
              }
            } else {
              spectra.fetch();
            }
            multiply<tile_rows, false>(tile, b, c, to_next);
          }
        }
      }
    }
  }

 private:
  static constexpr std::ptrdiff_t width = pack_width<Real>;
  static constexpr std::size_t cache_bytes = std::size_t{12} << 20;  // what the cells can expect of the last level
  static constexpr int tile_rows = pack_bytes == 64 ? 12 : 6;  // What the registers hold: AVX-512 has 32, the rest 16.

  struct Tile {
    std::ptrdiff_t a;  ///< offsets of the first elements
    std::ptrdiff_t b;
    std::ptrdiff_t c;
    int rows;
    int inner;
    bool fetches;  ///< the next Pack's cells, all through the tile
  };

  struct Plan {
    std::vector<Tile> tiles;
    int first_row;
    int half;
    int degrees;  ///< of the even parity, which has no fewer
    int polar_pairs;
  };

  /// Runs of memory that are fetched a few at a time, between tiles.
  struct Ahead {
    const Real* next;
    std::ptrdiff_t stride;
    int left;
    int at_once;

    Ahead(const Real* first, std::ptrdiff_t run_stride, int runs, int tiles)
        : next(first), stride(run_stride), left(runs), at_once(runs / std::max(tiles, 1) + 1) {}

    KOKKOS_FORCEINLINE_FUNCTION void fetch() {
      for (int i = 0; i < at_once && left > 0; ++i, --left, next += stride) prefetch_run<group_bytes>(next);
    }
  };

  Real* cells_of(int index, int first_pack) const {
    return fourier_ + group_offset<Real>(first_pack, static_cast<int>(lanes_ / width), index, std::ssize(plans_));
  }

  /// For a tile's rows, two Packs on. Packs that share a line take turns at the real and the imaginary parts.
  KOKKOS_FORCEINLINE_FUNCTION void fetch_later_spectra(const Real* c, int pack) const {
    constexpr int turns = pack_bytes == 64 ? 1 : 2;
    const Real* const later = c + 2 * width + pack % turns * lanes_;
#pragma GCC unroll 24
    for (int part = 0; part < 2 * tile_rows; part += turns) prefetch_line(later + part * lanes_);
  }

  /// Tiles of about one size, since a small one waits for its own sums.
  Plan plan(const std::vector<int>& polar_pairs, const WavenumberRows& wavenumber, int truncation,
            bool fills_poles) const {
    std::vector<Tile> tiles;
    for (int parity = 0; parity < 2; ++parity) {
      const std::ptrdiff_t first = wavenumber.first_row + parity * wavenumber.half;
      const int degrees = wavenumber.degrees(parity, truncation);
      const int lowest = Analysis || fills_poles ? 0 : polar_pairs[wavenumber.row(truncation + 1)];
      const int all = Analysis ? degrees : static_cast<int>(pairs_);
      for (int end = all, left = (all - lowest + tile_rows - 1) / tile_rows; left > 0; --left) {
        const int rows = (end - lowest + left - 1) / left;
        const int row = end - rows;
        int zeros = Analysis ? polar_pairs[first + end - 1] : 0;
        while (!Analysis && zeros < degrees && polar_pairs[first + zeros] >= end) ++zeros;
        const std::ptrdiff_t spectral_row = first + (Analysis ? row : zeros);
        const std::ptrdiff_t pair = Analysis ? zeros : row;
        const std::ptrdiff_t spectral = spectral_row * 2 * lanes_;
        const std::ptrdiff_t fourier = pair * pair_stride_ + 2 * width * parity;
        tiles.push_back({spectral_row * pairs_ + pair, Analysis ? fourier : spectral, Analysis ? spectral : fourier,
                         rows, (Analysis ? static_cast<int>(pairs_) : degrees) - zeros, Analysis && end == all});
        end = row;
      }
    }
    return {tiles, wavenumber.first_row, wavenumber.half, wavenumber.degrees(0, truncation),
            fills_poles ? 0 : polar_pairs[wavenumber.row(truncation + 1)]};
  }

  template <int Rows, bool Fetches>
  KOKKOS_FORCEINLINE_FUNCTION void multiply(const Tile& tile, const Real* b, Real* c, std::ptrdiff_t to_next) const {
    if constexpr (Rows > 1) {
      if (tile.rows < Rows) return multiply<Rows - 1, Fetches>(tile, b, c, to_next);
    }
    const std::ptrdiff_t a_row = Analysis ? pairs_ : 1;
    const std::ptrdiff_t a_inner = Analysis ? 1 : pairs_;
    const std::ptrdiff_t b_stride = Analysis ? pair_stride_ : 2 * lanes_;
    const std::ptrdiff_t c_stride = Analysis ? 2 * lanes_ : pair_stride_;
    const std::ptrdiff_t b_imaginary = Analysis ? width : lanes_;
    const std::ptrdiff_t c_imaginary = Analysis ? lanes_ : width;
    const Real* a = table_ + tile.a;
    Pack<Real> sums[Rows][2] = {};
    if constexpr (!Analysis) {
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) prefetch_run<2 * pack_bytes>(c + r * c_stride + to_next);
    }
#pragma GCC unroll 2
    for (int k = tile.inner; k > 0; --k, a += a_inner, b += b_stride) {
      if constexpr (Fetches) prefetch_run<2 * pack_bytes>(b + to_next);
      Pack<Real> re = load_pack(b);
      Pack<Real> im = load_pack(b + b_imaginary);
      MILLRACE_KEEP_IN_REGISTER(re);
      MILLRACE_KEEP_IN_REGISTER(im);
#pragma GCC unroll 12
      for (int r = 0; r < Rows; ++r) {
        sums[r][0] += a[r * a_row] * re;
        sums[r][1] += a[r * a_row] * im;
      }
    }
#pragma GCC unroll 12
    for (int r = 0; r < Rows; ++r) {
      store_pack(c + r * c_stride, sums[r][0]);
      store_pack(c + r * c_stride + c_imaginary, sums[r][1]);
    }
  }

  const Real* table_;
  Real* spectral_;
  Real* fourier_;
  std::ptrdiff_t pairs_;
  std::ptrdiff_t lanes_;
  std::ptrdiff_t pair_stride_;
  bool exceeds_cache_;
  std::vector<Plan> plans_;  // of each wavenumber
};

}  // namespace millrace::internal
