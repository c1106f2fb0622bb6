#pragma once

// A team takes a few fields of a pair of latitudes between their Fourier slots and the grid, with the FFT in its
// scratch. The pass next to the grid has radix 8, which every row's length allows. It leaves each field as 8 strands,
// one for each wavenumber modulo 8, and the scratch is [point of a strand][field][strand]: neighbouring threads then
// do the same to neighbouring numbers in all further passes.

#include <cstddef>
#include <initializer_list>
#include <type_traits>

#include "core/exec/teams.hpp"
#include "core/exec/unroll.hpp"
#include "core/sphere/detail/small_dft.hpp"
#include "core/sphere/detail/transform_engine.hpp"

namespace millrace::internal {

template <class Real>
struct alignas(2 * sizeof(Real)) AlignedComplex {
  Complex<Real> value;
};

/// How a team goes about rows of one length.
template <class Real>
struct FftTiling {
  static constexpr int strands = 8;
  /// The fields that a thread moves to or from a slot at once.
  static constexpr int bundle = 16 / sizeof(Real);
  static constexpr int log_bundle = bundle == 4 ? 2 : 1;
  static constexpr int most_passes = 5;

  int length;
  /// Two bundles, which are a whole sector of a GPU's memory, if the scratch allows.
  int log_fields = log_bundle + 1;
  int radices[most_passes] = {};  ///< of the passes within a strand, forward; then zeros

  constexpr explicit FftTiling(int row_length) : length(row_length) {
    if (!fits()) --log_fields;
    int rest = length / strands;
    for (int& radix : radices) {
      for (const int choice : {5, 3, 2, 4, 8}) radix = rest % choice == 0 ? choice : radix;
      if (radix != 0) rest /= radix;
    }
  }

  /// Odd, since the pass next to the grid goes down the scratch's columns.
  KOKKOS_FORCEINLINE_FUNCTION constexpr int stride() const { return (strands << log_fields) + 1; }
  KOKKOS_FORCEINLINE_FUNCTION constexpr int teams(int fields) const { return ((fields - 1) >> log_fields) + 1; }
  /// Of a GPU's team.
  KOKKOS_FORCEINLINE_FUNCTION constexpr int threads() const {
    return (length / strands << log_fields) < 256 ? 128 : 256;
  }
  constexpr std::size_t scratch_bytes() const { return sizeof(Complex<Real>) * (length / strands) * stride(); }
  constexpr bool fits() const { return scratch_bytes() <= most_gpu_scratch_bytes; }
};

/// Forward is decimation in frequency on numbers with their parts swapped, and backward is its transpose. A `Length`
/// other than zero saves a GPU most of the work on indices.
template <class Real, bool Forward, int Length>
struct TiledFft {
  using Tiling = FftTiling<Real>;
  using C = Complex<Real>;
  using Stored = AlignedComplex<Real>;
  static constexpr int strands = Tiling::strands;
  static constexpr int bundle = Tiling::bundle;
  /// Whether a GPU has the registers for the forms with the fewest instructions and loads.
  static constexpr bool lean = Length != 0 && (sizeof(Real) == 4 || Length <= 256);
  using Index = std::conditional_t<lean, unsigned, int>;
  struct alignas(16) Bundle {
    Real at[bundle];
  };

  TransformSide<Real> side;
  const LatitudePair<Real>* latitudes;
  /// Those of a pass over n points start at n, as [output - 1][butterfly].
  const Stored* twiddles;
  const int* places;  ///< of each wavenumber, within the first field's part of the scratch
  Tiling given_tiling;
  int first_pair;
  int truncation;

  KOKKOS_FORCEINLINE_FUNCTION Tiling tiling() const {
    constexpr Tiling known(Length == 0 ? strands : Length);
    return Length == 0 ? given_tiling : known;
  }
  KOKKOS_FORCEINLINE_FUNCTION int stride() const { return tiling().stride(); }
  KOKKOS_FORCEINLINE_FUNCTION int length() const { return tiling().length; }
  KOKKOS_FORCEINLINE_FUNCTION int log_fields() const { return tiling().log_fields; }

  struct Share {
    Stored* scratch;
    int pair;
    int first_field;
  };

  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    const int teams = tiling().teams(side.fields);
    const Share share{static_cast<Stored*>(team.scratch), first_pair + team.index / teams,
                      team.index % teams << log_fields()};
    if constexpr (Forward) {
      grid_pass(team, share);
    } else {
      for_each_bundle(team, share, length() / 2, [&](int m, int field) { spread(share, m, field); });
    }
    int span = Forward ? length() / strands : 1;
    MILLRACE_UNROLL_ON_GPU(Length == 0 ? 1 : Tiling::most_passes)
    for (int pass = 0; pass < Tiling::most_passes; ++pass) {
      switch (tiling().radices[Forward ? pass : Tiling::most_passes - 1 - pass]) {
        case 0:
          break;
        case 2:
          span = strand_pass<2>(team, share, span);
          break;
        case 3:
          span = strand_pass<3>(team, share, span);
          break;
        case 4:
          span = strand_pass<4>(team, share, span);
          break;
        case 5:
          span = strand_pass<5>(team, share, span);
          break;
        default:
          span = strand_pass<8>(team, share, span);
      }
    }
    if constexpr (Forward) {
      for_each_bundle(team, share, truncation + 1, [&](int m, int field) { collect(share, m, field); });
    } else {
      grid_pass(team, share);
    }
  }

  /// Calls `body(index)` for those below `count`, which is at most `most`. In short rows no loop remains.
  template <class Team, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(const Team& team, unsigned count, [[maybe_unused]] unsigned most,
                                            const Body& body) const {
#ifdef __CUDA_ARCH__
    if constexpr (lean) {
      const unsigned threads = tiling().threads();
      const unsigned thread = team.thread;
      __builtin_assume(thread < threads);
      MILLRACE_UNROLL_ON_GPU(Length <= 256 ? 4 : 1)
      for (unsigned first = 0; first < most; first += threads) {
        if (first + thread < count) body(first + thread);
      }
      return team.barrier();
    }
#endif
    team.for_each(static_cast<int>(count), 1, [&](int index, int /*only*/) { body(static_cast<Index>(index)); });
  }

  KOKKOS_FORCEINLINE_FUNCTION static C swapped(const C& number) { return {number.im, number.re}; }

  template <int Radix>
  KOKKOS_FORCEINLINE_FUNCTION void butterfly(C* x, int gap, Index which, bool turns) const {
    if constexpr (Forward) small_dft<Real, Radix>(x);
    if (turns) {
      for (int i = 1; i < Radix; ++i) {
        const Stored twiddle =
            lean ? (twiddles + which)[(Radix + i - 1) * gap] : twiddles[(Radix + i - 1) * gap + which];
        const C turn = twiddle.value;
        x[i] = lean ? C{x[i].re * turn.re - x[i].im * turn.im, x[i].im * turn.re + x[i].re * turn.im}
                    : x[i] * turn.re + x[i].times_i() * turn.im;
      }
    }
    if constexpr (!Forward) small_dft<Real, Radix>(x);
  }

  template <class Team>
  KOKKOS_FORCEINLINE_FUNCTION void grid_pass(const Team& team, const Share& share) const {
    const int gap = length() / strands;
    const int left = side.fields - share.first_field;
    Stored* const rows = reinterpret_cast<Stored*>(side.grid.at(share.pair, share.first_field));
    const auto at_point = [&](int field, int point) {
      Stored* const row = rows + (field * length() + point);
      Stored* const near = share.scratch + (point * stride() + field * strands);
      C x[strands];
      for (int i = 0; i < strands; ++i) {
        const Stored number = Forward ? row[i * gap] : near[i];
        x[i] = Forward ? swapped(number.value) : number.value;
      }
      butterfly<strands>(x, gap, point, gap > 1);
      for (int i = 0; i < strands; ++i) (Forward ? near[i] : row[i * gap]) = Stored{x[i]};
    };
    if constexpr (lean) {
      // A warp takes 8 points of several fields, which share their twiddles.
      for_each(team, gap << log_fields(), gap << log_fields(), [&](Index index) {
        const auto field = static_cast<int>(index >> 3 & ((1U << log_fields()) - 1));
        if (field < left) at_point(field, static_cast<int>((index >> (3 + log_fields()) << 3) + index % 8));
      });
    } else {
      team.for_each(left < 1 << log_fields() ? left : 1 << log_fields(), gap, at_point);
    }
  }

  /// Forward, `span` is what is still to be transformed, and backward what has been. Returns it for the next pass.
  template <int Radix, class Team>
  KOKKOS_FORCEINLINE_FUNCTION int strand_pass(const Team& team, const Share& share, int span) const {
    const int gap = Forward ? span / Radix : span;
    const int log_columns = log_fields() + 3;
    const unsigned count = length() / strands / Radix << log_columns;
    for_each(team, count, count, [&](Index index) {
      const Index group = index >> log_columns;
      const Index which = group % gap;
      Stored* const first =
          share.scratch + (((group - which) * Radix + which) * stride() +
                           (lean ? index & ((1 << log_columns) - 1) : index - (group << log_columns)));
      C x[Radix];
      for (int i = 0; i < Radix; ++i) x[i] = Stored{first[i * gap * stride()]}.value;
      butterfly<Radix>(x, gap, which, gap > 1 && !(lean && which == 0));  // A warp has one `which`.
      for (int i = 0; i < Radix; ++i) first[i * gap * stride()] = Stored{x[i]};
    });
    return Forward ? gap : gap * Radix;
  }

  /// A slot's lanes are whole bundles.
  template <class Team, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each_bundle(const Team& team, const Share& share, int wavenumbers,
                                                   const Body& body) const {
    const int log_bundles = log_fields() - Tiling::log_bundle;
    for_each(team, wavenumbers << log_bundles, length() / 2 << log_bundles, [&](Index index) {
      const auto m = static_cast<int>(index >> log_bundles);
      const auto field = static_cast<int>(index & ((1U << log_bundles) - 1)) * bundle;
      if (share.first_field + field < side.fields) body(m, field);
    });
  }

  /// As FourierBuffers::slot, with one load on a GPU.
  KOKKOS_FORCEINLINE_FUNCTION Real* slot_of(int m, int pair) const {
#ifdef __CUDA_ARCH__
    static_assert(sizeof(FourierPlace<Real>) == sizeof(longlong2) && offsetof(FourierPlace<Real>, first_pair) == 0);
    const longlong2 place = __ldg(reinterpret_cast<const longlong2*>(side.fourier.row_side) + m);
    Real* const first = reinterpret_cast<Real*>(place.x);
    __builtin_assume(__isGlobal(first));
    return first + pair * place.y;
#else
    return side.fourier.slot(m, pair);
#endif
  }

  /// Part 0 to 3: the even coefficient's real and imaginary part, and the odd one's.
  KOKKOS_FORCEINLINE_FUNCTION Bundle& part_of(Real* slot, int part) const {
    return *reinterpret_cast<Bundle*>(slot + part / 2 * side.fourier.parity_stride + part % 2 * side.fourier.lanes);
  }

  /// Wavenumbers beyond the truncation get zeros; the highest of all gets them from the thread of m = 0.
  KOKKOS_FORCEINLINE_FUNCTION void spread(const Share& share, int m, int field) const {
    Stored* const plus = share.scratch + (places[m] + field * strands);
    Stored* const minus = share.scratch + (places[m == 0 ? length() / 2 : length() - m] + field * strands);
    if (m > truncation) {
      for (int i = 0; i < bundle; ++i) plus[i * strands] = minus[i * strands] = Stored{};
      return;
    }
    Bundle parts[4];
    Real* const slot = slot_of(m, share.pair) + (share.first_field + field);
    for (int part = 0; part < 4; ++part) parts[part] = part_of(slot, part);
    for (int i = 0; i < bundle; ++i) {
      const EvenOdd<Real> coefficient{{parts[0].at[i], parts[1].at[i]}, {parts[2].at[i], parts[3].at[i]}};
      const MirroredModes<Real> modes = merge_hemispheres(coefficient);
      minus[i * strands] = Stored{modes.minus};
      plus[i * strands] = Stored{modes.plus};
    }
    if (m != 0) return;
    for (int i = 0; i < bundle; ++i) {
      minus[i * strands] = Stored{};
      plus[i * strands] = Stored{merge_zonal_means(EvenOdd<Real>{{parts[0].at[i], 0}, {parts[2].at[i], 0}})};
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void collect(const Share& share, int m, int field) const {
    const Stored* const plus = share.scratch + places[m] + field * strands;
    const Stored* const minus = share.scratch + places[m == 0 ? 0 : length() - m] + field * strands;
    const Real weight = latitudes[share.pair].analysis_weight;
    Real* const slot = slot_of(m, share.pair) + share.first_field + field;
    Bundle parts[4] = {};
    for (int i = 0; i < bundle; ++i) {
      if (share.first_field + field + i >= side.fields) continue;
      const Stored of_plus = plus[i * strands];
      const Stored of_minus = minus[i * strands];
      const EvenOdd<Real> coefficient =
          split_hemispheres(MirroredModes<Real>{swapped(of_plus.value), swapped(of_minus.value)}, weight);
      parts[0].at[i] = coefficient.even.re;
      parts[1].at[i] = coefficient.even.im;
      parts[2].at[i] = coefficient.odd.re;
      parts[3].at[i] = coefficient.odd.im;
    }
    for (int part = 0; part < 4; ++part) part_of(slot, part) = parts[part];
  }
};

}  // namespace millrace::internal
