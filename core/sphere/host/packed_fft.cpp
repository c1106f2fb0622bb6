#include "core/sphere/host/packed_fft.hpp"

#include <cmath>
#include <cstddef>
#include <numbers>
#include <stdexcept>

#include "core/exec/unroll.hpp"
#include "core/sphere/detail/small_dft.hpp"

namespace millrace::internal {
namespace {

template <class Real>
using Numbers = Complex<Pack<Real>>;

template <class Real>
constexpr std::ptrdiff_t element = 2 * pack_width<Real>;

/// Forward is the transpose of backward, on numbers with their parts swapped, which flips the sign of the exponent.
template <class Real, bool Forward>
KOKKOS_FORCEINLINE_FUNCTION Numbers<Real> load(const Real* at) {
  Pack<Real> first = load_pack(at);
  Pack<Real> second = load_pack(at + pack_width<Real>);
  MILLRACE_KEEP_IN_REGISTER(first);
  MILLRACE_KEEP_IN_REGISTER(second);
  return Forward ? Numbers<Real>{second, first} : Numbers<Real>{first, second};
}

template <class Real, bool Forward>
KOKKOS_FORCEINLINE_FUNCTION void store(Real* at, const Numbers<Real>& value) {
  store_pack(at, Forward ? value.im : value.re);
  store_pack(at + pack_width<Real>, Forward ? value.re : value.im);
}

template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Numbers<Real> turned(const Numbers<Real>& x, const Complex<Real>& twiddle) {
  return x * twiddle.re + x.times_i() * twiddle.im;
}

/// The DFT of 8 numbers in two halves, each of which the registers hold. `input(j)` and `output(k, value)` are called
/// once for each index. If `Sparse`, inputs 3 and 4 are zero.
template <class Real, bool Sparse = false, class Input, class Output>
KOKKOS_FORCEINLINE_FUNCTION void dft8(const Input& input, const Output& output) {
  using C = Numbers<Real>;
  constexpr auto cos45 = Real(std::numbers::sqrt2 / 2);
  C even[4];
  C odd[4];
  if constexpr (Sparse) {
    const C x2 = input(2), x6 = input(6), x0 = input(0);
    const C sum = x2 + x6, turn = (x2 - x6).times_i();
    even[0] = x0 + sum, even[1] = x0 + turn, even[2] = x0 - sum, even[3] = x0 - turn;
    const C x1 = input(1), x5 = input(5), x7 = input(7);
    const C both = x1 + x5, difference = x1 - x5;
    odd[0] = both + x7, odd[1] = difference - x7.times_i(), odd[2] = both - x7, odd[3] = difference + x7.times_i();
  } else {
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) even[j] = input(2 * j);
    small_dft<Real, 4>(even);
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) odd[j] = input(2 * j + 1);
    small_dft<Real, 4>(odd);
  }
  output(0, even[0] + odd[0]);
  output(4, even[0] - odd[0]);
  output(2, even[2] + odd[2].times_i());
  output(6, even[2] - odd[2].times_i());
  const C first = (odd[1].times_i() + odd[1]) * cos45;
  output(1, even[1] + first);
  output(5, even[1] - first);
  const C third = (odd[3] - odd[3].times_i()) * cos45;
  output(3, even[3] - third);
  output(7, even[3] + third);
}

/// Backward, twiddles come before the small DFT (decimation in time), and forward after it.
template <class Real, int Radix, bool Forward, bool Twiddled>
KOKKOS_FORCEINLINE_FUNCTION void butterfly(Real* data, std::ptrdiff_t stride, const Complex<Real>* twiddles) {
  const auto input = [&](int j) __attribute__((always_inline)) {
    const Numbers<Real> x = load<Real, Forward>(data + j * stride);
    return Twiddled && !Forward && j > 0 ? turned(x, twiddles[j - 1]) : x;
  };
  const auto output = [&](int j, const Numbers<Real>& x) __attribute__((always_inline)) {
    store<Real, Forward>(data + j * stride, Twiddled && Forward && j > 0 ? turned(x, twiddles[j - 1]) : x);
  };
  if constexpr (Radix == 8) {
    dft8<Real>(input, output);
  } else {
    Numbers<Real> x[Radix];
#pragma GCC unroll 8
    for (int j = 0; j < Radix; ++j) x[j] = input(j);
    small_dft<Real, Radix>(x);
#pragma GCC unroll 8
    for (int j = 0; j < Radix; ++j) output(j, x[j]);
  }
}

template <class Real, int Radix, bool Forward>
[[gnu::noinline]] void run_pass(Real* data, int length, int span, const Complex<Real>* twiddles,
                                typename PackedFft<Real>::Ahead& ahead) {
  const std::ptrdiff_t stride = span * element<Real>;
  const Real* next = ahead.first;
  const Real* const end = ahead.end;
  const auto fetch = [&] {
    if (next >= end) return;
    prefetch_run<4 * pack_bytes>(next);
    next += cell_size<Real>;
  };
  for (Real* block = data; block < data + length * element<Real>; block += Radix * stride) {
    fetch();
    butterfly<Real, Radix, Forward, false>(block, stride, nullptr);
    for (std::ptrdiff_t k = 1; k < span; ++k) {
      fetch();
      butterfly<Real, Radix, Forward, true>(block + k * element<Real>, stride, twiddles + k * (Radix - 1));
    }
  }
  ahead.first = next;
}

/// Elements m and (length - m) of the spectrum of even + i odd.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Numbers<Real> mode_of(const Real* cell, bool mirrored) {
  const auto part = [cell](int which) { return load_pack(cell + which * pack_width<Real>); };
  return mirrored ? Numbers<Real>{part(0) + part(3), part(2) - part(1)}
                  : Numbers<Real>{part(0) - part(3), part(2) + part(1)};
}

/// From those two elements, with their parts swapped.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void set_cell(Real* cell, const Numbers<Real>& plus, const Numbers<Real>& minus) {
  constexpr std::ptrdiff_t width = pack_width<Real>;
  store_pack(cell, plus.im + minus.im);
  store_pack(cell + width, plus.re - minus.re);
  store_pack(cell + 2 * width, plus.re + minus.re);
  store_pack(cell + 3 * width, minus.im - plus.im);
}

int next_radix(int rest) {
  const bool leaves_lone_two = rest % 16 == 0 && rest % 32 != 0;
  for (const int radix : {8, 4, 2, 3, 5}) {
    if (rest % radix == 0 && !(radix == 8 && leaves_lone_two)) return radix;
  }
  throw std::invalid_argument("a packed FFT's length must have no prime factor above 5");
}

}  // namespace

template <class Real>
PackedFft<Real>::PackedFft(int length, int truncation)
    : length_(length), sparse_(8 * truncation < 3 * length), places_(length / 8) {
  for (int span = 8; span < length; span *= passes_.back().radix) {
    Pass pass{next_radix(length / span), span, {}};
    for (int k = 0; k < span; ++k) {
      for (int j = 1; j < pass.radix; ++j) {
        const double angle = 2 * std::numbers::pi * j * k / (span * pass.radix);
        pass.twiddles.push_back({static_cast<Real>(std::cos(angle)), static_cast<Real>(std::sin(angle))});
      }
    }
    passes_.push_back(pass);
  }
  for (int m = 0; m < length / 8; ++m) {
    int rest = m;
    for (auto pass = passes_.rbegin(); pass != passes_.rend(); ++pass) {
      places_[m] += rest % pass->radix * pass->span * static_cast<int>(element<Real>);
      rest /= pass->radix;
    }
  }
}

template <class Real>
template <bool Forward>
void PackedFft<Real>::run(const Pass& pass, Real* row, Ahead& ahead) const {
  switch (pass.radix) {
    case 2:
      return run_pass<Real, 2, Forward>(row, length_, pass.span, pass.twiddles.data(), ahead);
    case 3:
      return run_pass<Real, 3, Forward>(row, length_, pass.span, pass.twiddles.data(), ahead);
    case 4:
      return run_pass<Real, 4, Forward>(row, length_, pass.span, pass.twiddles.data(), ahead);
    case 5:
      return run_pass<Real, 5, Forward>(row, length_, pass.span, pass.twiddles.data(), ahead);
    default:
      return run_pass<Real, 8, Forward>(row, length_, pass.span, pass.twiddles.data(), ahead);
  }
}

/// Butterfly r has the elements r + j gap, of which the upper four mirror those of butterfly gap - r.
template <class Real>
template <bool Sparse>
[[gnu::noinline]] void PackedFft<Real>::from_cells(Real* const* cells, std::ptrdiff_t offset, Real* row) const {
  const std::ptrdiff_t gap = length_ / 8;
  const auto butterfly_at = [&](std::ptrdiff_t r, bool has_mean) __attribute__((always_inline)) {
    Real* const target = row + places_[r];
    dft8<Real, Sparse>(
        [&](int j) __attribute__((always_inline)) {
          // The imaginary parts of a zonal mean have no meaning.
          if (has_mean && j == 0)
            return Numbers<Real>{load_pack(cells[0] + offset), load_pack(cells[0] + offset + element<Real>)};
          return mode_of(cells[j < 4 ? j * gap + r : (8 - j) * gap - r] + offset, j >= 4);
        },
        [&](int k, const Numbers<Real>& x)
            __attribute__((always_inline)) { store<Real, false>(target + k * element<Real>, x); });
  };
  butterfly_at(0, true);
  for (std::ptrdiff_t r = 1; r < gap; ++r) butterfly_at(r, false);
}

template <class Real>
template <bool Sparse>
[[gnu::noinline]] void PackedFft<Real>::to_cells(const Real* row, Real* const* cells, std::ptrdiff_t offset) const {
  constexpr int wanted = Sparse ? 3 : 4;
  const std::ptrdiff_t gap = length_ / 8;
  const auto butterfly_at = [&](std::ptrdiff_t r, const auto& output) __attribute__((always_inline)) {
    const Real* const source = row + places_[r];
    dft8<Real>(
        [&](int j) __attribute__((always_inline)) { return load<Real, true>(source + j * element<Real>); }, output);
  };
  Numbers<Real> x[8];
  const auto keep = [&](int k, const Numbers<Real>& value) __attribute__((always_inline)) { x[k] = value; };
  butterfly_at(0, keep);
#pragma GCC unroll 4
  for (int j = 0; j < wanted; ++j) set_cell(cells[j * gap] + offset, x[j], x[(8 - j) % 8]);
  for (std::ptrdiff_t r = 1; 2 * r < gap; ++r) {
    butterfly_at(r, keep);
    butterfly_at(
        gap - r, [&](int k, const Numbers<Real>& value) __attribute__((always_inline)) {
          if (k < wanted) set_cell(cells[(k + 1) * gap - r] + offset, value, x[7 - k]);
          if (7 - k < wanted) set_cell(cells[(7 - k) * gap + r] + offset, x[7 - k], value);
        });
  }
  if (gap % 2 != 0) return;
  butterfly_at(gap / 2, keep);
#pragma GCC unroll 4
  for (int j = 0; j < wanted; ++j) set_cell(cells[j * gap + gap / 2] + offset, x[j], x[7 - j]);
}

template <class Real>
void PackedFft<Real>::backward(Real* const* cells, std::ptrdiff_t offset, Real* row, Ahead ahead) const {
  sparse_ ? from_cells<true>(cells, offset, row) : from_cells<false>(cells, offset, row);
  for (const Pass& pass : passes_) run<false>(pass, row, ahead);
}

template <class Real>
void PackedFft<Real>::forward(Real* row, Real* const* cells, std::ptrdiff_t offset, Ahead ahead) const {
  for (auto pass = passes_.rbegin(); pass != passes_.rend(); ++pass) run<true>(*pass, row, ahead);
  sparse_ ? to_cells<true>(row, cells, offset) : to_cells<false>(row, cells, offset);
}

template class PackedFft<float>;
template class PackedFft<double>;

}  // namespace millrace::internal
