#include <Kokkos_Core.hpp>  // Sends this file to nvcc.

#include <algorithm>
#include <bit>
#include <utility>

#include "core/exec/cuda/check.hpp"
#include "physics/bnn/engine/plan/kernels.hpp"
#include "physics/bnn/engine/tensor_cores/block.hpp"

namespace millrace::bnn::detail {
namespace {

using internal::check_cuda;
using internal::device_attribute;

constexpr int blocks_on_multiprocessor = 2;

/// Gives a bit of the masks to each row and column of the window that lies outside the image for some pixel. Returns
/// false if there are too many.
bool mask_taps(Stage& stage) {
  PackedWeights& weights = stage.weights;
  const Window& window = stage.window;
  std::vector<std::uint32_t> zone_masks(weights.zones.size(), spare_mask);
  int used = 0;
  const auto masks_along = [&](int taps, int Reach::*begin, int Reach::*end) {
    std::vector<std::uint32_t> masks(taps);
    for (int tap = 0; tap < taps && stage.kind == StageKind::bit_convolution; ++tap) {
      for (std::size_t zone = 0; zone < zone_masks.size(); ++zone) {
        const Reach& reach = weights.zones[zone].reach;
        if (tap >= reach.*begin && tap < reach.*end) continue;
        if (masks[tap] == 0) masks[tap] = 1U << std::min(used++, 31);
        zone_masks[zone] |= masks[tap];
      }
    }
    return masks;
  };
  const auto rows = masks_along(window.height, &Reach::top, &Reach::bottom);
  const auto columns = masks_along(window.width, &Reach::left, &Reach::right);
  if (used > 31) return false;
  for (int word = 0; word < weights.words; ++word) {
    const Tap& tap = weights.taps[word];
    weights.masked_taps.push_back({static_cast<int>(tap.offset), rows[tap.dy] | columns[tap.dx]});
  }
  weights.masked_taps.resize(weights.words + spare_taps, {0, spare_mask});
  for (int pixel = 0; pixel < stage.shape.pixels(); ++pixel) {
    const int top = pixel / stage.shape.width * window.stride_y - window.pad_top;
    const int left = pixel % stage.shape.width * window.stride_x - window.pad_left;
    const int zone = weights.border[pixel];
    weights.spots.push_back(
        {top * weights.row_words + left * weights.pixel_words, zone_masks[zone], zone * weights.padded_channels});
  }
  return true;
}

/// Makes the weights (group, plane, step, pair of products, lane) and folds their popcounts into the offsets.
void arrange_for_tensor_cores(Stage& stage) {
  if (stage.kind == StageKind::real_convolution || !mask_taps(stage)) return;
  PackedWeights& weights = stage.weights;
  const std::size_t steps = divide_up(weights.words, step_words);
  std::vector<std::uint64_t> fragments(steps * step_words * weights.planes * weights.padded_channels);
  for (int channel = 0; channel < weights.padded_channels; ++channel) {
    const std::size_t group = channel / group_channels;
    const int product = channel % strip_channels / 2;
    const int column = channel % group_channels / strip_channels * 2 + channel % 2;
    int ones = 0;
    for (int plane = 0; plane < weights.planes; ++plane) {
      for (int word = 0; word < weights.words; ++word) {
        const std::uint64_t bits = weights.packed[weights.index(plane * weights.words + word, channel)];
        const std::size_t step = (group * weights.planes + plane) * steps + word / step_words;
        const int lane = 4 * column + word % step_words;
        fragments[2 * (step * step_pairs + product / 2 * 32 + lane) + product % 2] = bits;
        ones += std::popcount(bits);
      }
    }
    for (std::size_t i = channel; i < weights.bit_offsets.size(); i += weights.padded_channels) {
      weights.bit_offsets[i] -= 2 * ones;
    }
  }
  weights.packed = std::move(fragments);
  for (std::size_t i = 0; stage.whole && i < weights.bit_offsets.size(); i += 2) {
    weights.paired_offsets.push_back(pair_of(weights.bit_offsets[i], weights.bit_offsets[i + 1]));
  }
}

/// Whether a product of bytes counts within 32 bits for a patch of so many words. Longer ones keep the product of bits.
bool suits_byte_products(int words) { return words < (1 << (32 - 7 - 6)); }

/// Also reverses the bits of each byte of one-bit weights. Masked bit i of an input's byte is then 2^i and its weight's
/// 2^(7 - i), so that a product of bytes counts the pairs of set bits, 128 times.
void arrange_for_byte_products(Stage& stage) {
  arrange_for_tensor_cores(stage);
  if (stage.kind != StageKind::bit_convolution || stage.weights.spots.empty() ||
      !suits_byte_products(stage.weights.words))
    return;
  constexpr std::uint64_t lowest_bits = 0x0101010101010101;
  for (std::uint64_t& word : stage.weights.packed) {
    const std::uint64_t bits = std::exchange(word, 0);
    for (int i = 0; i < 8; ++i) word |= (bits >> i & lowest_bits) << (7 - i);
  }
}

template <Product Kind, Terms As>
__global__ __launch_bounds__(block_threads,
                             blocks_on_multiprocessor) void convolve_on_tensor_cores([[maybe_unused]] const Layer layer,
                                                                                     [[maybe_unused]] int block_rows) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  __shared__ SharedMemory shared;
  BlockConvolution<Kind, As>(shared, layer).run(block_rows);
#endif
}

template <Product Kind, Terms As = Terms::native>
void launch(const char*, Stream& stream, const Layer& layer) {
  cudaStream_t handle = internal::cuda_stream(stream);
  // A row of blocks has one for each group.
  const int groups = layer.padded_channels / group_channels;
  const int resident = blocks_on_multiprocessor * device_attribute(cudaDevAttrMultiProcessorCount);
  const int rows = lesser(divide_up(layer.pixels, block_pixels), greater(1, resident / groups));
  if (rows == 0) return;
  convolve_on_tensor_cores<Kind, As><<<rows * groups, block_threads, 0, handle>>>(layer, rows);
  check_cuda(cudaGetLastError(), "launching a convolution");
}

template <Terms As>
void launch_bits(const char* label, Stream& stream, const Layer& layer) {
  if (layer.spots == nullptr) return portable_kernels().bits(label, stream, layer);
  if (As == Terms::masked_bytes && !suits_byte_products(layer.words))
    return launch_bits<Terms::native>(label, stream, layer);
  const Launch chosen = layer.epilogue.whole ? launch<Product::bits_to_whole_numbers, As> : launch<Product::bits, As>;
  chosen(label, stream, layer);
}

}  // namespace

std::vector<KernelPath> tensor_core_paths() {
  internal::use_runtime_device();
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, convolve_on_tensor_cores<Product::bytes, Terms::native>),
             "asking for tensor cores");
  // Code that was compiled for an older GPU has an empty kernel, also when a newer GPU runs it.
  if (attributes.ptxVersion < 80) return {};
  // From Blackwell on, a product of bits is a call that spreads both operands into bytes anew each time.
  const bool multiplies_bits = device_attribute(cudaDevAttrComputeCapabilityMajor) < 10;
  if (multiplies_bits) return {KernelPath::tensor_cores, KernelPath::byte_tensor_cores};
  return {KernelPath::byte_tensor_cores, KernelPath::tensor_cores};
}

Kernels tensor_core_kernels() {
  return {arrange_for_tensor_cores, launch_bits<Terms::native>, launch<Product::bytes>, portable_kernels().reals};
}

Kernels byte_tensor_core_kernels() {
  return {arrange_for_byte_products, launch_bits<Terms::masked_bytes>, launch<Product::bytes>,
          portable_kernels().reals};
}

}  // namespace millrace::bnn::detail
