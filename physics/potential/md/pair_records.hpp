#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/exec/pack.hpp"
#include "core/particles/neighbor_list.hpp"

namespace millrace::potential::detail {

template <class Real>
inline constexpr bool gathers_records = internal::pack_width<Real> >= 4;

/// A record is four Reals that a processor moves as one: a pair's vector, and the bits of its site. Four Packs hold
/// the records of all lanes.
template <class Real>
struct Records;

#if !MILLRACE_BACKEND_CUDA

template <class Real>
struct Records {
  using Pack = internal::Pack<Real>;
  using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  static constexpr int lanes = internal::pack_width<Real>;

  /// Where a record begins. In this order, the transposition stays within each four lanes.
  static constexpr int place(int lane) { return lane / lanes * 4 * lanes + lane % 4 * lanes + lane % lanes / 4 * 4; }
  static constexpr std::array<std::uint8_t, 64> places = [] {
    std::array<std::uint8_t, 64> table{};
    for (int i = 0; i < 64; ++i) table[i] = static_cast<std::uint8_t>(place(i));
    return table;
  }();

  [[gnu::always_inline]] static void write(Real* record, const internal::Site& from, const internal::Site& to,
                                           int site) {
    // Read as a double, the integers that end a Site are a subnormal number, which some processors are slow with.
    const Longs position{-1, -1, -1, 0};
    Longs start, end;
    std::memcpy(&start, &from, sizeof(start));
    std::memcpy(&end, &to, sizeof(end));
    const Doubles apart = reinterpret_cast<Doubles>(end & position) - reinterpret_cast<Doubles>(start & position);
    const Four vector = __builtin_convertvector(apart, Four);
    std::memcpy(record, &vector, sizeof(vector));
    const Bits bits = site;
    std::memcpy(record + 3, &bits, sizeof(bits));
  }

  [[gnu::always_inline]] static void write(Real* record, Real x, int site) {
    const Four vector{x, 0, 0, std::bit_cast<Real>(Bits{site})};
    std::memcpy(record, &vector, sizeof(vector));
  }

  [[gnu::always_inline]] static void copy(Real* to, const Real* from) { std::memcpy(to, from, sizeof(Four)); }

  /// ExactForce::coarse for floats, of which the larger ones are such multiples already.
  [[gnu::always_inline]] static Pack coarse(Pack force) {
    const Pack shift = force < Real(0) ? Pack{} - Real(0x1p-8) : Pack{} + Real(0x1p-8);
    return force * force < Real(0x1p-16) ? (force + shift) - shift : force;
  }

  [[gnu::always_inline]] static void subtract(double* sums, const float* record) {
    Doubles four;
    std::memcpy(&four, sums, sizeof(four));
#if defined(__AVX__)
    four -= _mm256_cvtps_pd(_mm_load_ps(record));  // GCC would convert them one by one.
#else
    four -= Doubles{record[0], record[1], record[2], record[3]};
#endif
    std::memcpy(sums, &four, sizeof(four));
  }

  /// Sets the Packs of x, y, z and the sites; or, from those, the records.
  [[gnu::always_inline]] static void transpose(const Real* records, Pack* parts) {
    constexpr auto all = std::make_integer_sequence<int, lanes>();
    for (int i = 0; i < 4; ++i) parts[i] = internal::load_pack(records + i * lanes);
    const Pack a = zip<0>(parts[0], parts[2], all), b = zip<2>(parts[0], parts[2], all);
    const Pack c = zip<0>(parts[1], parts[3], all), d = zip<2>(parts[1], parts[3], all);
    parts[0] = zip<0>(a, c, all);
    parts[1] = zip<2>(a, c, all);
    parts[2] = zip<0>(b, d, all);
    parts[3] = zip<2>(b, d, all);
  }

  [[gnu::always_inline]] static void store_sites(Pack bits, int* sites) {
    const auto integers = reinterpret_cast<decltype(bits < Real(0))>(bits);
    for (int lane = 0; lane < lanes; ++lane) sites[lane] = static_cast<int>(integers[lane]);
  }

 private:
  // NOLINTBEGIN(modernize-use-using): GCC drops these attributes from an alias in a template
  typedef Real Four __attribute__((vector_size(4 * sizeof(Real))));
  typedef double Doubles __attribute__((vector_size(32)));
  typedef std::int64_t Longs __attribute__((vector_size(32)));
  // NOLINTEND(modernize-use-using)

  /// In each four lanes, two of a and two of b in turns, from `First` on.
  template <int First, int... Lane>
  [[gnu::always_inline]] static Pack zip(Pack a, Pack b, std::integer_sequence<int, Lane...> /*lanes*/) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Lane % 2 * lanes + Lane / 4 * 4 + First + Lane % 4 / 2 ...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Lane % 2 * lanes + Lane / 4 * 4 + First + Lane % 4 / 2 ...});
#endif
  }
};

#endif

}  // namespace millrace::potential::detail
