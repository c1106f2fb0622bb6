#include "core/sphere/detail/tensor_legendre.hpp"

#include <algorithm>
#include <vector>

#include "core/exec/cuda/attributes.hpp"
#include "core/sphere/cuda/legendre_warp.hpp"
#include "core/sphere/detail/sphere_layout.hpp"

namespace millrace::detail {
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
std::vector<LegendreTile> tiles_of(const SphereLayout& layout, const FourierBuffers<Real>& fourier, bool analysis) {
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
          tiles.push_back({(first + row) * pairs, slot, (first + row) * columns, count, pairs});
        } else {
          tiles.push_back(
              {first * pairs + row, first * columns, slot + row * fourier.legendre_pair_stride, count, degrees});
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
    return to_device(stream_, "millrace::sphere::legendre_tiles", tiles_of(layout(), side.fourier, analysis));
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

}  // namespace millrace::detail
