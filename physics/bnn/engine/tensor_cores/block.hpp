#pragma once

// One thread block's share of a convolution on tensor cores. It keeps one group of 64 channels, and goes through the
// pixels with a tile of 16 for each warp. While the group's weights stay in shared memory the warps never wait for one
// another.

#include "physics/bnn/engine/tensor_cores/whole_numbers.hpp"

namespace millrace::bnn::detail {

// How a convolution's weights lie for the tensor cores.
//
// mma.m16n8k256 on bits and mma.m16n8k32 on bytes lay their registers out alike. Lane 4 g + t holds 32-bit words t and
// 4 + t of rows g and g + 8 of A and of column g of B, and the sums of rows g and g + 8 with columns 2 t and 2 t + 1.
// The order of a dot product is free, so those two words are the halves of word t of a step of four 64-bit words. The
// order of the channels is free too: column 2 t + i of product j is channel 16 t + 2 j + i, so that a thread ends up
// with one whole strip and the epilogue needs no exchange between lanes.

inline constexpr int step_words = 4;
inline constexpr int products = group_channels / 8;

/// One lane's B operands of two products.
struct alignas(16) WeightPair {
  std::uint64_t words[2];
};
inline constexpr int step_pairs = 32 * products / 2;

/// Set in the mask of every Spot, and of the taps that follow the last one.
inline constexpr std::uint32_t spare_mask = 1U << 31;

// The block.

inline constexpr int block_threads = 256;
inline constexpr int block_pixels = block_threads / 32 * 16;

/// What is multiplied, and in which numbers the epilogue works.
enum class Product : std::uint8_t { bytes, bits, bits_to_whole_numbers };
/// What the instruction takes: the operands as they are, or bits as bytes, eight instructions for one.
enum class Terms : std::uint8_t { native, masked_bytes };

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

/// The steps whose weights are in shared memory at a time.
inline constexpr int staged_steps = 20;

struct SharedMemory {
  WeightPair weights[staged_steps * step_pairs];
  PairedStrip limits[group_channels / strip_channels];
};

#define MILLRACE_BNN_MMA(instruction)                                                                          \
  asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, %13};"              \
               : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])                                    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(sums[0]), "r"(sums[1]), \
                 "r"(sums[2]), "r"(sums[3]))

template <Product Kind, Terms As>
class BlockConvolution {
  static constexpr int rows = 2;  // g and g + 8
  static constexpr int parts = As == Terms::masked_bytes ? 8 : 1;
  static constexpr bool whole = Kind == Product::bits_to_whole_numbers;
  /// The steps whose inputs a thread asks for before it waits.
  static constexpr int fetched_steps = Kind == Product::bytes ? 2 : 3;

 public:
  /// Neighbouring blocks take the groups of the same pixels, which they then find in the cache.
  __device__ __forceinline__ BlockConvolution(SharedMemory& shared, const Layer& layer)
      : shared_(shared),
        layer_(layer),
        group_(static_cast<int>(blockIdx.x) % (layer.padded_channels / group_channels)),
        block_row_(static_cast<int>(blockIdx.x) / (layer.padded_channels / group_channels)),
        planes_(Kind == Product::bytes ? layer.planes : 1),
        steps_(divide_up(layer.words, step_words)) {}

  __device__ __forceinline__ void run(int block_rows) {
    if (keeps_weights()) stage_weights(0, planes_ * steps_);
    if (whole && layer_.epilogue.bits != nullptr) stage_limits();
    meet();
    for (int tile = block_row_, tiles = (layer_.pixels - 1) / block_pixels + 1; tile < tiles; tile += block_rows) {
      // The thread's other pixel is 8 later.
      const int pixel = tile * block_pixels + thread() / 32 * 16 + thread() % 32 / 4;
      begin(pixel);
      for (int plane = 0; plane < planes_; ++plane) {
        multiply_plane(plane);
        if (Kind == Product::bytes) add_plane(plane);
      }
      if constexpr (whole) {
        finish_pairs(pixel);
      } else {
        finish_reals(pixel);
      }
    }
  }

 private:
  static __device__ __forceinline__ int thread() {
    __builtin_assume(threadIdx.x < block_threads);
    return static_cast<int>(threadIdx.x);
  }
  /// The block's barrier, after its copies into shared memory.
  static __device__ __forceinline__ void meet() {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
  }
  __device__ __forceinline__ bool keeps_weights() const { return planes_ * steps_ <= staged_steps; }
  __device__ __forceinline__ int first_channel() const {
    return group_ * group_channels + thread() % 4 * strip_channels;
  }
  __device__ __forceinline__ int sum(int row, int channel) const {
    const int raw = sums_[channel / 2][row * 2 + channel % 2];
    return As == Terms::masked_bytes ? static_cast<int>(static_cast<unsigned>(raw) >> 7) : raw;
  }

  /// Steps count through all planes.
  __device__ __forceinline__ void stage_weights(int first_step, int count) const {
    const auto* source = static_cast<const WeightPair*>(layer_.weights) +
                         (std::int64_t{group_} * planes_ * steps_ + first_step) * step_pairs;
    for (int i = thread(); i < count * step_pairs; i += block_threads) {
      const auto target = static_cast<unsigned>(__cvta_generic_to_shared(shared_.weights + i));
      asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(target), "l"(__cvta_generic_to_global(source + i))
                   : "memory");
    }
  }

  __device__ __forceinline__ void stage_limits() {
    flips_ = static_cast<unsigned>(layer_.epilogue.flips[group_] >> thread() % 4 * strip_channels);
    if (thread() >= group_channels / 2) return;
    const std::int16_t* limits = layer_.epilogue.limits + group_ * group_channels + 2 * thread();
    shared_.limits[thread() / strip_pairs].pairs[thread() % strip_pairs] = pair_of_limits(limits[0], limits[1]);
  }

  __device__ __forceinline__ void begin(int first_pixel) {
    const int image_words = layer_.input.height * layer_.input.width * layer_.pixel_words;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      const int pixel = lesser(first_pixel + 8 * row, layer_.pixels - 1);
      const int image = layer_.image_pixels.quotient(pixel);
      const Spot spot = layer_.spots[pixel - image * layer_.image_pixels.value];
      patches_[row] = static_cast<const uint2*>(layer_.input.data) + (std::int64_t{image} * image_words + spot.corner);
      masks_[row] = spot.mask;
      offset_rows_[row] = spot.offset_row + first_channel();
      if constexpr (Kind == Product::bytes) {
        values_[row] = load_strip(layer_.byte_offsets + offset_rows_[row]);
      } else if constexpr (whole) {
        if (layer_.epilogue.step_count > 0) shortcuts_[row] = load_whole_shortcut(layer_, pixel, first_channel());
      }
    }
  }

  __device__ __forceinline__ void multiply_plane(int plane) {
#pragma unroll
    for (int i = 0; i < (products + 1) * 4; ++i) sums_[i / 4][i % 4] = 0;
    for (int begin = 0; begin < steps_; begin += staged_steps) {
      const int count = lesser(int{staged_steps}, steps_ - begin);
      if (!keeps_weights()) {
        meet();
        stage_weights(plane * steps_ + begin, count);
        meet();
      }
      const int staged = keeps_weights() ? plane * steps_ : 0;
      for (int step = 0; step < count; step += fetched_steps)
        multiply_steps(plane, begin + step, staged + step, count - step);
    }
  }

  __device__ __forceinline__ void multiply_steps(int plane, int first, int first_staged, int most) {
    static_assert((fetched_steps - 1) * step_words + step_words - 1 <= spare_taps);
    const MaskedTap* const taps = layer_.masked_taps + (first * step_words + thread() % 4);
    uint2 inputs[fetched_steps][rows];
#pragma unroll
    for (int step = 0; step < fetched_steps; ++step) {
      const MaskedTap tap = taps[step * step_words];
      for (int row = 0; row < rows; ++row) {
        // Byte words include the padding, and a spare tap's weights are zero.
        const bool present = Kind == Product::bytes || (tap.mask & masks_[row]) == 0;
        inputs[step][row] = present ? patches_[row][tap.offset + plane] : uint2{0, 0};
      }
    }
    const auto* const pairs =
        reinterpret_cast<const uint4*>(shared_.weights) + first_staged * step_pairs + thread() % 32;
#pragma unroll
    for (int step = 0; step < fetched_steps; ++step) {
      if (step > 0 && step >= most) break;
      uint2 weights[products + 1];
#pragma unroll
      for (int pair = 0; pair < products / 2; ++pair) {
        const uint4 loaded = pairs[step * step_pairs + pair * 32];
        weights[2 * pair] = {loaded.x, loaded.y};
        weights[2 * pair + 1] = {loaded.z, loaded.w};
      }
      weights[products] = {~0U, ~0U};
#pragma unroll 1
      for (int part = 0; part < parts; ++part) {
#pragma unroll
        for (int product = 0; product < (Kind == Product::bytes ? products : products + 1); ++product)
          multiply(sums_[product], inputs[step], weights[product], part);
      }
    }
  }

  static __device__ __forceinline__ void multiply(int (&sums)[4], const uint2 (&inputs)[rows], uint2 weights,
                                                  int part) {
    const std::uint32_t input_mask = As == Terms::masked_bytes ? 0x01010101U << part : ~0U;
    const std::uint32_t weight_mask = As == Terms::masked_bytes ? 0x80808080U >> part : ~0U;
    const std::uint32_t a[4] = {inputs[0].x & input_mask, inputs[1].x & input_mask, inputs[0].y & input_mask,
                                inputs[1].y & input_mask};
    const std::uint32_t b[2] = {weights.x & weight_mask, weights.y & weight_mask};
    if constexpr (As == Terms::masked_bytes) {
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32");
    } else if constexpr (Kind == Product::bytes) {
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32");
    } else {
      // Hopper has AND in hardware, and builds XOR from two of them.
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc");
    }
  }

  __device__ __forceinline__ void add_plane(int plane) {
    const float scale = layer_.plane_scales[plane];
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      float(&values)[strip_channels] = values_[row].at;
      for (int i = 0; i < strip_channels; ++i)
        values[i] = multiply_add(scale, static_cast<float>(sum(row, i)), values[i]);
    }
  }

  // popcount(a XOR w) = popcount(a) + popcount(w) - 2 popcount(a AND w)

  __device__ __forceinline__ void finish_reals(int pixel) {
#pragma unroll
    for (int row = 0; row < (Kind == Product::bytes ? 0 : rows); ++row) {
      const Strip<int> offsets = load_strip(layer_.bit_offsets + offset_rows_[row]);
      for (int i = 0; i < strip_channels; ++i) {
        values_[row].at[i] = static_cast<float>(offsets.at[i] + 4 * sum(row, i) - 2 * sum(row, 2 * products));
      }
    }
    const Place places[rows] = {place_of(layer_, pixel), place_of(layer_, pixel + 8)};
    finish_strips<true>(layer_, places, divide_up(layer_.pixels - pixel, 8), first_channel(), values_);
  }

  __device__ __forceinline__ void finish_pairs(int pixel) {
    const PairedStrip limits = shared_.limits[thread() % 4];
    const bool adds = layer_.epilogue.step_count > 0;
#pragma unroll
    for (int row = 0; row < rows; ++row) {
      if (pixel + 8 * row >= layer_.pixels) break;
      PairedStrip values = *reinterpret_cast<const PairedStrip*>(layer_.paired_offsets + (offset_rows_[row] >> 1));
      const std::uint32_t common = sum(row, 2 * products) * pair_of(-2, -2) + (adds ? 0 : pair_bias);
#pragma unroll
      for (int i = 0; i < strip_pairs; ++i) {
        values.pairs[i] += 4 * __byte_perm(sum(row, 2 * i), sum(row, 2 * i + 1), 0x5410) + common;
      }
      if (adds) {
#pragma unroll
        for (int i = 0; i < strip_pairs; ++i) values.pairs[i] += shortcuts_[row].pairs[i] ^ pair_bias;
      }
      finish_whole_numbers(layer_, pixel + 8 * row, first_channel(), values, limits, flips_);
    }
  }

  SharedMemory& shared_;
  const Layer& layer_;
  int group_;
  int block_row_;
  int planes_;
  int steps_;
  unsigned flips_ = 0;
  const uint2* patches_[rows];
  std::uint32_t masks_[rows];
  int offset_rows_[rows];
  int sums_[products + 1][4];  // The last product, with weights of all ones, counts the input's bits.
  Strip<float> values_[rows];
  PairedStrip shortcuts_[rows];
};

#endif

}  // namespace millrace::bnn::detail
