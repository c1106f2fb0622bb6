#pragma once

// One thread block's share of a convolution on tensor cores. It keeps one group of 64 channels, and goes through the
// pixels with a tile of 16 for each warp. While the group's weights stay in shared memory the warps never wait for one
// another. It is written against a `Block`, which is a CUDA block on a GPU and an emulation in the tests:
//
//   each(body)                  calls body(thread, registers) for every thread
//   stage(index, source)        starts a copy into shared memory
//   sync()                      waits for those copies, and is the block's barrier
//   multiply(step, column, b)   is every warp's mma.sync of that step's inputs and weights `b` into sums[column]
//   shared                      is the block's SharedMemory
//
// mma.m16n8k256 on bits and mma.m16n8k32 on bytes lay their registers out alike. Lane 4 g + t holds 32-bit words t and
// 4 + t of rows g and g + 8 of A and of column g of B, and the sums of rows g and g + 8 with columns 2 t and 2 t + 1.
// The order of a dot product is free, so those two words are the halves of word t of a step of four 64-bit words. The
// order of the channels is free too: column 2 t + i of product j is channel 16 t + 2 j + i, so that a thread ends up
// with one whole strip and the epilogue needs no exchange between lanes.

#include "physics/bnn/engine/plan/plan.hpp"
#include "physics/bnn/engine/portable/strip.hpp"
#include "physics/bnn/engine/tensor_cores/whole_numbers.hpp"

namespace millrace::bnn::detail {

inline constexpr int block_threads = 256;
inline constexpr int block_pixels = block_threads / 32 * 16;
inline constexpr int step_words = 4;
inline constexpr int products = group_channels / 8;
/// The steps whose weights are in shared memory at a time.
inline constexpr int staged_steps = 20;
/// The steps whose inputs a thread asks for before it waits.
inline constexpr int fetched_steps = 3;

/// One lane's B operands of two products.
struct alignas(16) WeightPair {
  std::uint64_t words[2];
};
inline constexpr int step_pairs = 32 * products / 2;

struct SharedMemory {
  WeightPair weights[staged_steps * step_pairs];
  Strip<int> limits[group_channels / strip_channels];
};

/// What is multiplied, and in which numbers the epilogue works.
enum class Product : std::uint8_t { bytes, bits, bits_to_whole_numbers };

/// Makes the weights (group, plane, step, pair of products, lane) and folds their popcounts into the offsets.
void arrange_for_tensor_cores(Stage& stage);

/// One lane's registers of A and B, in the instruction's order.
struct MmaOperands {
  std::uint32_t a[4];
  std::uint32_t b[2];
};

struct Registers {
  static constexpr int rows = 2;  ///< g and g + 8

  Place places[rows];
  std::uint64_t inputs[fetched_steps][rows];
  std::uint64_t weights[2];
  int sums[products + 1][4];  ///< The last product, with weights of all ones, counts the input's bits.
  Strip<float> values[rows];
  PackedStrip shortcuts[rows];

  MILLRACE_BNN_INLINE int sum(int row, int channel) const { return sums[channel / 2][row * 2 + channel % 2]; }

  MILLRACE_BNN_INLINE MmaOperands operands(int step, int which) const {
    const auto half = [](std::uint64_t word, int index) { return static_cast<std::uint32_t>(word >> 32 * index); };
    const std::uint64_t upper = inputs[step][0];
    const std::uint64_t lower = inputs[step][1];
    return {{half(upper, 0), half(lower, 0), half(upper, 1), half(lower, 1)},
            {half(weights[which], 0), half(weights[which], 1)}};
  }
};

/// As many rows of blocks as keep `resident` blocks busy. A row has a block for each group.
inline int count_block_rows(const Layer& layer, int resident) {
  return lesser(divide_up(layer.pixels, block_pixels), greater(1, resident / (layer.padded_channels / group_channels)));
}

template <Product Kind, class Block>
class BlockConvolution {
 public:
  /// Neighbouring blocks take the groups of the same pixels, which they then find in the cache.
  MILLRACE_BNN_INLINE BlockConvolution(Block& block, const Layer& layer, int index)
      : block_(block),
        layer_(layer),
        group_(index % (layer.padded_channels / group_channels)),
        block_row_(index / (layer.padded_channels / group_channels)),
        planes_(Kind == Product::bytes ? layer.planes : 1),
        steps_(divide_up(layer.words, step_words)) {}

  MILLRACE_BNN_INLINE void run(int block_rows) const {
    if (keeps_weights()) stage_weights(0, planes_ * steps_);
    if (Kind == Product::bits_to_whole_numbers && layer_.epilogue.bits != nullptr) {
      block_.each([&](int thread, Registers&) {
        if (thread >= group_channels) return;
        block_.shared.limits[thread / strip_channels].at[thread % strip_channels] =
            whole_limit(layer_.epilogue.thresholds[group_ * group_channels + thread]);
      });
    }
    block_.sync();
    for (int tile = block_row_, tiles = (layer_.pixels - 1) / block_pixels + 1; tile < tiles; tile += block_rows) {
      block_.each([&](int thread, Registers& mine) { begin(first_pixel(tile, thread), thread, mine); });
      for (int plane = 0; plane < planes_; ++plane) {
        multiply_plane(plane);
        if (Kind == Product::bytes) block_.each([&](int, Registers& mine) { add_plane(plane, mine); });
      }
      block_.each([&](int thread, Registers& mine) { finish(first_pixel(tile, thread), thread, mine); });
    }
  }

 private:
  MILLRACE_BNN_INLINE bool keeps_weights() const { return planes_ * steps_ <= staged_steps; }
  MILLRACE_BNN_INLINE int first_channel(int thread) const {
    return group_ * group_channels + thread % 4 * strip_channels;
  }
  /// The thread's other pixel is 8 later.
  static MILLRACE_BNN_INLINE int first_pixel(int tile, int thread) {
    return tile * block_pixels + thread / 32 * 16 + thread % 32 / 4;
  }

  /// Steps count through all planes.
  MILLRACE_BNN_INLINE void stage_weights(int first_step, int count) const {
    const auto* source = static_cast<const WeightPair*>(layer_.weights) +
                         (std::int64_t{group_} * planes_ * steps_ + first_step) * step_pairs;
    block_.each([&](int thread, Registers&) {
      for (int i = thread; i < count * step_pairs; i += block_threads) block_.stage(i, source + i);
    });
  }

  MILLRACE_BNN_INLINE void begin(int pixel, int thread, Registers& mine) const {
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < Registers::rows; ++row) {
      const Place& place = mine.places[row] = place_of(layer_, pixel + 8 * row);
      if constexpr (Kind == Product::bytes) {
        mine.values[row] = load_strip(layer_.byte_offsets + offset_row(layer_, place) + first_channel(thread));
      } else if constexpr (Kind == Product::bits_to_whole_numbers) {
        mine.shortcuts[row] = load_whole_shortcut(layer_.epilogue, place, first_channel(thread));
      }
    }
  }

  MILLRACE_BNN_INLINE void multiply_plane(int plane) const {
    block_.each([](int, Registers& mine) {
      MILLRACE_BNN_UNROLL
      for (int i = 0; i < (products + 1) * 4; ++i) mine.sums[i / 4][i % 4] = 0;
    });
    for (int begin = 0; begin < steps_; begin += staged_steps) {
      const int count = lesser(int{staged_steps}, steps_ - begin);
      if (!keeps_weights()) {
        block_.sync();
        stage_weights(plane * steps_ + begin, count);
        block_.sync();
      }
      const int staged = keeps_weights() ? plane * steps_ : 0;
      for (int step = 0; step < count; step += fetched_steps)
        multiply_steps(plane, begin + step, staged + step, count - step);
    }
  }

  MILLRACE_BNN_INLINE void multiply_steps(int plane, int first, int first_staged, int most) const {
    static_assert((fetched_steps - 1) * step_words + step_words - 1 <= spare_taps);
    block_.each([&](int thread, Registers& mine) {
      MILLRACE_BNN_UNROLL
      for (int step = 0; step < fetched_steps; ++step) {
        const Tap tap = layer_.taps[(first + step) * step_words + thread % 4];
        for (int row = 0; row < Registers::rows; ++row)
          mine.inputs[step][row] = patch_word(layer_, mine.places[row], tap, plane);
      }
    });
    MILLRACE_BNN_UNROLL
    for (int step = 0; step < fetched_steps; ++step) {
      if (step >= most) break;
      MILLRACE_BNN_UNROLL
      for (int pair = 0; pair < products / 2; ++pair) {
        block_.each([&](int thread, Registers& mine) {
          const WeightPair loaded = block_.shared.weights[(first_staged + step) * step_pairs + pair * 32 + thread % 32];
          mine.weights[0] = loaded.words[0];
          mine.weights[1] = loaded.words[1];
        });
        block_.multiply(step, 2 * pair, 0);
        block_.multiply(step, 2 * pair + 1, 1);
      }
      if (Kind == Product::bytes) continue;
      block_.each([](int, Registers& mine) { mine.weights[0] = ~std::uint64_t{0}; });
      block_.multiply(step, products, 0);
    }
  }

  MILLRACE_BNN_INLINE void add_plane(int plane, Registers& mine) const {
    const float scale = layer_.plane_scales[plane];
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < Registers::rows; ++row) {
      float(&values)[strip_channels] = mine.values[row].at;
      for (int i = 0; i < strip_channels; ++i)
        values[i] = multiply_add(scale, static_cast<float>(mine.sum(row, i)), values[i]);
    }
  }

  MILLRACE_BNN_INLINE void finish(int pixel, int thread, Registers& mine) const {
    const int rows = divide_up(layer_.pixels - pixel, 8), first = first_channel(thread);
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < (Kind == Product::bytes ? 0 : Registers::rows); ++row) {
      // popcount(a XOR w) = popcount(a) + popcount(w) - 2 popcount(a AND w)
      Strip<int> sums = load_strip(layer_.bit_offsets + offset_row(layer_, mine.places[row]) + first);
      for (int i = 0; i < strip_channels; ++i) sums.at[i] += 4 * mine.sum(row, i) - 2 * mine.sum(row, 2 * products);
      if constexpr (Kind == Product::bits) {
        for (int i = 0; i < strip_channels; ++i) mine.values[row].at[i] = static_cast<float>(sums.at[i]);
      } else if (row < rows) {
        finish_whole_numbers(layer_, mine.places[row].pixel, first, sums, mine.shortcuts[row],
                             block_.shared.limits[thread % 4]);
      }
    }
    if (Kind != Product::bits_to_whole_numbers) finish_strips<true>(layer_, mine.places, rows, first, mine.values);
  }

  Block& block_;
  const Layer& layer_;
  int group_;
  int block_row_;
  int planes_;
  int steps_;
};

}  // namespace millrace::bnn::detail
