#pragma once

// A warp forms 32 x 32 numbers of C = A B straight from the cache, where A is a part of the Legendre table. In
// mma.m8n8k4, lane 4 g + t holds A(g, t), B(t, g), C(g, 2 t) and C(g, 2 t + 1). Which rows, columns and terms those
// stand for is free, and is chosen so that every access moves 16 bytes and neighbouring lanes fill whole sectors.

#include <cstdint>

namespace millrace::detail {

inline constexpr int legendre_tile_size = 32;

/// Some rows of the product for one wavenumber and parity.
struct alignas(16) LegendreTile {
  std::int64_t a;  ///< offsets of the first elements
  std::int64_t b;
  std::int64_t c;
  int rows;
  int inner;
};

template <class Real>
struct LegendreOperands {
  const LegendreTile* tiles;
  const Real* a;
  const Real* b;
  Real* c;
  std::int64_t b_stride;
  std::int64_t c_stride;
  int pairs;  ///< the stride of the table, a multiple of 4
  int columns;
  int tile_count;
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

/// The table's rows run along the terms in the analysis, and along the rows of C in the synthesis.
template <class Real, bool Analysis>
class LegendreWarp {
  static constexpr int width = 16 / sizeof(Real);
  struct alignas(16) Vector {
    Real at[width];
  };
  /// The steps of four terms whose operands are asked for before any is used.
  static constexpr int steps = width;

 public:
  __device__ LegendreWarp(const LegendreOperands<Real>& operands, int tile, int first_column)
      : operands_(operands), tile_(operands.tiles[tile]), first_column_(first_column) {}

  __device__ void run() {
    for (int first = 0; first < tile_.inner; first += 4 * steps) {
      Real a[steps][4];
      Real b[steps][4];
      load_operands(first, a, b);
#pragma unroll
      for (int step = 0; step < steps; ++step) {
        if (!Analysis && first + 4 * step >= tile_.inner) break;
        multiply<0>(a[step], b[step]);
        if (!Analysis || tile_.rows > 16) multiply<2>(a[step], b[step]);
      }
    }
    store();
  }

 private:
  __device__ static int g() { return static_cast<int>(threadIdx.x % 32 / 4); }
  __device__ static int t() { return static_cast<int>(threadIdx.x % 4); }
  /// The i-th of a lane's four numbers, when eight lanes share 32.
  __device__ static int spread(int lane, int i) { return (i / width * 8 + lane) * width + i % width; }
  __device__ static int row(int i) { return Analysis ? 8 * i + g() : spread(g(), i); }
  __device__ static int term(int step) { return Analysis ? width * t() + step : 4 * step + t(); }

  __device__ static Vector load(const Real* source, bool exists) {
    return exists ? *reinterpret_cast<const Vector*>(source) : Vector{};
  }

  __device__ void load_operands(int first, Real (&a)[steps][4], Real (&b)[steps][4]) const {
    const Real* const table = operands_.a + tile_.a;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      const int k = first + term(step);
#pragma unroll
      for (int i = 0; i < 4; i += width) {
        const int column = first_column_ + spread(g() % 2 * 4 + g() / 2, i);
        const Vector values = load(operands_.b + tile_.b + k * operands_.b_stride + column,
                                   k < tile_.inner && column < operands_.columns);
        for (int j = 0; j < width; ++j) b[step][i + j] = values.at[j];
        if constexpr (!Analysis) {
          const Vector factors = load(table + k * operands_.pairs + row(i), k < tile_.inner && row(i) < tile_.rows);
          for (int j = 0; j < width; ++j) a[step][i + j] = factors.at[j];
        }
      }
    }
    if constexpr (Analysis) {
      const int k = first + term(0);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Vector factors = load(table + row(i) * operands_.pairs + k, k < tile_.inner && row(i) < tile_.rows);
        for (int step = 0; step < steps; ++step) a[step][i] = factors.at[step];
      }
    }
  }

  /// Two of a lane's four rows.
  template <int First>
  __device__ void multiply(const Real (&a)[4], const Real (&b)[4]) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      double(&upper)[2] = sums_[First][j];
      double(&lower)[2] = sums_[First + 1][j];
#if __CUDA_ARCH__ >= 900
      asm volatile(
          "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
          : "d"(double{a[First]}), "d"(double{a[First + 1]}), "d"(double{b[j]}));
#else
      asm volatile(
          "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};"
          "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
          : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
          : "d"(double{a[First]}), "d"(double{a[First + 1]}), "d"(double{b[j]}));
#endif
    }
  }

  __device__ void store() const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Real* const target = operands_.c + tile_.c + row(i) * operands_.c_stride;
#pragma unroll
      for (int part = 0; part < 2 * 4 / width; ++part) {
        const int half = part % 2, first = part / 2 * width;
        const int column = first_column_ + spread(4 * half + t(), first);
        Vector values;
        for (int j = 0; j < width; ++j) values.at[j] = static_cast<Real>(sums_[i][first + j][half]);
        if (row(i) < tile_.rows && column < operands_.columns) *reinterpret_cast<Vector*>(target + column) = values;
      }
    }
  }

  const LegendreOperands<Real>& operands_;
  LegendreTile tile_;
  int first_column_;
  double sums_[4][4][2] = {};
};

#endif

}  // namespace millrace::detail
