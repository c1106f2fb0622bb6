#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>

#include "core/exec/buffer.hpp"
#include "core/exec/teams.hpp"
#include "core/sphere/detail/tiled_fft.hpp"
#include "core/sphere/detail/transform_engine.hpp"
#include "core/sphere/sphere_layout.hpp"

#if MILLRACE_BACKEND_CUDA
#include "core/exec/cuda/blocks.hpp"
#endif

namespace millrace::internal {
namespace {

/// The FFTs of both directions.
template <class Real>
class TiledFourier {
  static constexpr int strands = FftTiling<Real>::strands;

 public:
  TiledFourier(Stream& stream, const EngineSetup<Real>& setup)
      : setup_(setup),
        tiling_(setup.tables.sphere.grid().longitudes()),
        twiddles_(to_device(stream, "millrace::sphere::twiddles", twiddles())),
        places_(to_device(stream, "millrace::sphere::fft_places", places())) {
    if constexpr (!on_gpu) {
      const std::size_t teams = tiling_.teams(std::max(setup.inputs.fields, setup.outputs.fields));
      host_scratch_ = Buffer::device("millrace::sphere::fft_scratch",
                                     setup.tables.latitudes.size() * teams * tiling_.scratch_bytes());
    }
  }

  template <bool Forward, int Length = 128>
  void run(Stream& stream, PairRange pairs) const {
    constexpr int longest_known = on_gpu ? 1024 : 128;
    if constexpr (Length != 0) {
      if (tiling_.length != Length) return run<Forward, (Length < longest_known ? 2 * Length : 0)>(stream, pairs);
    }
    const TransformSide<Real>& side = Forward ? setup_.outputs : setup_.inputs;
    const TiledFft<Real, Forward, Length> kernel{
        side,        setup_.tables.latitudes.data(),          twiddles_.data(), places_.data(), tiling_,
        pairs.first, setup_.tables.sphere.grid().truncation()};
    launch(stream, pairs.count * tiling_.teams(side.fields), kernel);
  }

 private:
  /// On a GPU, as many threads are resident as each kernel's registers allow without spills.
  template <bool Forward, int Length>
  void launch(Stream& stream, int teams, const TiledFft<Real, Forward, Length>& kernel) const {
    const char* label = "millrace::sphere::tiled_fft";
    const std::size_t bytes = tiling_.scratch_bytes();
#if MILLRACE_BACKEND_CUDA
    constexpr bool single = sizeof(Real) == 4;
    if constexpr (TiledFft<Real, Forward, Length>::lean) {
      constexpr int threads = FftTiling<Real>(Length).threads();
      constexpr int resident = single ? (Forward || Length > 256 ? 1536 : 2048) : (Forward ? 1024 : 1152);
      parallel_for_blocks<threads, resident / threads>(label, stream, teams, threads, bytes, kernel);
    } else if constexpr (Length != 0) {
      parallel_for_teams(label, stream, teams, bytes, nullptr, kernel, tiling_.threads());
    } else {
      constexpr int resident = single ? 5 : Forward ? 3 : 4;
      parallel_for_blocks<256, resident>(label, stream, teams, tiling_.threads(), bytes, kernel);
    }
#else
    parallel_for_teams(label, stream, teams, bytes, host_scratch_.data(), kernel);
#endif
  }

  /// With that of the pass next to the grid first.
  std::vector<int> radices() const {
    std::vector<int> all{strands};
    std::ranges::remove_copy(tiling_.radices, std::back_inserter(all), 0);
    return all;
  }

  std::vector<AlignedComplex<Real>> twiddles() const {
    std::vector<AlignedComplex<Real>> table(2 * static_cast<std::size_t>(tiling_.length));
    int span = tiling_.length;
    for (const int radix : radices()) {
      const int gap = span / radix;
      for (int output = 1; output < radix; ++output) {
        for (int which = 0; which < gap; ++which) {
          const double angle = 2 * std::numbers::pi * output * which / span;
          table[span + (output - 1) * gap + which].value = {static_cast<Real>(std::cos(angle)),
                                                            static_cast<Real>(std::sin(angle))};
        }
      }
      span = gap;
    }
    return table;
  }

  std::vector<int> places() const {
    std::vector<int> table(tiling_.length);
    for (int m = 0; m < tiling_.length; ++m) {
      int place = 0;
      int rest = m;
      for (const int radix : radices()) {
        place = place * radix + rest % radix;
        rest /= radix;
      }
      const int points = tiling_.length / strands;
      table[m] = place % points * tiling_.stride() + place / points;
    }
    return table;
  }

  EngineSetup<Real> setup_;
  FftTiling<Real> tiling_;
  DeviceView<AlignedComplex<Real>*> twiddles_;
  DeviceView<int*> places_;
  Buffer host_scratch_;
};

/// Libraries take over what the kernels do not suit.
template <class Real>
class TiledEngine final : public TransformEngine<Real> {
 public:
  TiledEngine(Stream& stream, const EngineSetup<Real>& setup) : stream_(stream), chunks_(setup.chunks) {
    if constexpr (on_gpu) legendre_ = make_tensor_legendre(stream, setup);
    if (FftTiling<Real>(setup.tables.sphere.grid().longitudes()).fits()) {
      fourier_ = std::make_unique<TiledFourier<Real>>(stream, setup);
    }
    if (!legendre_ || !fourier_) libraries_ = make_staged_engine(stream, setup);
  }

  void legendre_synthesis() override { legendre_ ? legendre_->synthesis() : libraries_->legendre_synthesis(); }
  void legendre_analysis() override { legendre_ ? legendre_->analysis() : libraries_->legendre_analysis(); }
  void fourier_synthesis(int chunk) override {
    fourier_ ? fourier_->template run<false>(stream_, chunks_[chunk]) : libraries_->fourier_synthesis(chunk);
  }
  void fourier_analysis(int chunk) override {
    fourier_ ? fourier_->template run<true>(stream_, chunks_[chunk]) : libraries_->fourier_analysis(chunk);
  }

 private:
  Stream& stream_;
  std::vector<PairRange> chunks_;
  std::unique_ptr<TensorLegendre> legendre_;
  std::unique_ptr<TiledFourier<Real>> fourier_;
  std::unique_ptr<TransformEngine<Real>> libraries_;
};

}  // namespace

template <class Real>
std::unique_ptr<TransformEngine<Real>> make_tiled_engine(Stream& stream, const EngineSetup<Real>& setup) {
  return std::make_unique<TiledEngine<Real>>(stream, setup);
}

template std::unique_ptr<TransformEngine<float>> make_tiled_engine(Stream&, const EngineSetup<float>&);
template std::unique_ptr<TransformEngine<double>> make_tiled_engine(Stream&, const EngineSetup<double>&);

}  // namespace millrace::internal
