#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/exec/cuda/check.hpp"
#include "core/sphere/detail/transform_engine.hpp"
#include "core/sphere/sphere_layout.hpp"

// A warp forms 32 x 32 numbers of C = A B straight from the cache, where A is a part of the Legendre table. In
// mma.m8n8k4, lane 4 g + t holds A(g, t), B(t, g), C(g, 2 t) and C(g, 2 t + 1). Which rows, columns and terms those
// stand for is free, and is chosen so that every access moves 16 bytes and neighbouring lanes fill whole sectors.

namespace millrace::internal {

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

  /// The compiler would split some of these stores, each part of which touches all sectors.
  __device__ static void store_whole(Real* target, const Real (&values)[width]) {
    if constexpr (width == 4) {
      __stwb(reinterpret_cast<float4*>(target), make_float4(values[0], values[1], values[2], values[3]));
    } else {
      __stwb(reinterpret_cast<double2*>(target), make_double2(values[0], values[1]));
    }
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
        Real values[width];
        for (int j = 0; j < width; ++j) values[j] = static_cast<Real>(sums_[i][first + j][half]);
        if (row(i) < tile_.rows && column < operands_.columns) store_whole(target + column, values);
      }
    }
  }

  const LegendreOperands<Real>& operands_;
  LegendreTile tile_;
  int first_column_;
  double sums_[4][4][2] = {};
};

#endif

namespace {

constexpr int block_warps = 4;

__host__ __device__ int warps_across(int columns) { return (columns + legendre_tile_size - 1) / legendre_tile_size; }

/// Neighbouring warps share their part of the table.
template <class Real, bool Analysis>
__global__ __launch_bounds__(32 * block_warps,
                             4) void legendre_products([[maybe_unused]] const LegendreOperands<Real> operands) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const auto warp = static_cast<int>(blockIdx.x * block_warps + threadIdx.x / 32);
  const int across = warps_across(operands.columns);
  if (warp / across >= operands.tile_count) return;
  LegendreWarp<Real, Analysis>(operands, warp / across, warp % across * legendre_tile_size).run();
#endif
}

template <class Real>
std::vector<LegendreTile> tiles_of(const HarmonicTables<Real>& tables, const FourierBuffers<Real>& fourier,
                                   bool analysis) {
  const SphereLayout& layout = tables.sphere.layout();
  std::vector<LegendreTile> tiles;
  const std::int64_t columns = 2 * fourier.lanes;
  const int pairs = layout.all_pairs();
  std::int64_t slot = 0;
  for (const WavenumberRows& wavenumber : layout.wavenumbers) {
    for (int parity = 0; parity < 2; ++parity, slot += fourier.parity_stride) {
      const int degrees = wavenumber.degrees(parity, layout.grid.truncation());
      const std::int64_t first = wavenumber.first_row + parity * wavenumber.half;
      const int rows = analysis ? degrees : pairs;
      for (int row = 0; row < rows; row += legendre_tile_size) {
        const int count = std::min(legendre_tile_size, rows - row);
        if (analysis) {
          // Whole sectors of the table are left out near the pole.
          const int polar = tables.polar_pairs[first + row + count - 1] / 8 * 8;
          tiles.push_back({(first + row) * pairs + polar, slot + polar * fourier.legendre_pair_stride,
                           (first + row) * columns, count, pairs - polar});
        } else {
          int low = 0;  // the degrees that are zero on all these pairs
          while (low < degrees && tables.polar_pairs[first + low] >= row + count) ++low;
          tiles.push_back({(first + low) * pairs + row, (first + low) * columns,
                           slot + row * fourier.legendre_pair_stride, count, degrees - low});
        }
      }
    }
  }
  return tiles;
}

template <class Real>
class Products final : public TensorLegendre {
 public:
  Products(Stream& stream, const EngineSetup<Real>& setup)
      : stream_(stream),
        setup_(setup),
        synthesis_(upload_tiles(setup.inputs, false)),
        analysis_(upload_tiles(setup.outputs, true)) {}

  void synthesis() override {
    const TransformSide<Real>& side = setup_.inputs;
    const int columns = 2 * side.fourier.lanes;
    launch<false>({synthesis_.data(), table(), side.spectral, side.fourier.legendre_side, columns,
                   side.fourier.legendre_pair_stride, layout().all_pairs(), columns, synthesis_.extent_int(0)});
  }

  void analysis() override {
    const TransformSide<Real>& side = setup_.outputs;
    const int columns = 2 * side.fourier.lanes;
    launch<true>({analysis_.data(), table(), side.fourier.legendre_side, side.spectral,
                  side.fourier.legendre_pair_stride, columns, layout().all_pairs(), columns, analysis_.extent_int(0)});
  }

 private:
  const SphereLayout& layout() const { return setup_.tables.sphere.layout(); }
  const Real* table() const { return setup_.tables.legendre.data(); }

  DeviceView<LegendreTile*> upload_tiles(const TransformSide<Real>& side, bool analysis) const {
    return to_device(stream_, "millrace::sphere::legendre_tiles", tiles_of(setup_.tables, side.fourier, analysis));
  }

  template <bool Analysis>
  void launch(const LegendreOperands<Real>& operands) const {
    const int blocks = (operands.tile_count * warps_across(operands.columns) + block_warps - 1) / block_warps;
    if (blocks == 0) return;
    legendre_products<Real, Analysis><<<blocks, 32 * block_warps, 0, cuda_stream(stream_)>>>(operands);
    check_cuda(cudaGetLastError(), "launching a Legendre transform");
  }

  Stream& stream_;
  EngineSetup<Real> setup_;
  DeviceView<LegendreTile*> synthesis_;
  DeviceView<LegendreTile*> analysis_;
};

}  // namespace

template <class Real>
std::unique_ptr<TensorLegendre> make_tensor_legendre(Stream& stream, const EngineSetup<Real>& setup) {
  const bool fast_doubles = device_attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2;
  cudaFuncAttributes kernel{};
  check_cuda(cudaFuncGetAttributes(&kernel, legendre_products<Real, true>), "asking for tensor cores");
  if (!fast_doubles || kernel.ptxVersion < 80 || setup.tables.sphere.layout().all_pairs() % 4 != 0) return nullptr;
  return std::make_unique<Products<Real>>(stream, setup);
}

template std::unique_ptr<TensorLegendre> make_tensor_legendre(Stream&, const EngineSetup<float>&);
template std::unique_ptr<TensorLegendre> make_tensor_legendre(Stream&, const EngineSetup<double>&);

}  // namespace millrace::internal
