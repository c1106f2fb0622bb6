#pragma once

// One thread block's share of a convolution on tensor cores: 4 warps, each with a few tiles of 16 pixels, by one group
// of 64 channels. It is written against a `Block`, which is a CUDA block on a GPU and an emulation in the tests:
//
//   each(body)                  calls body(thread, registers) for every thread
//   stage(index, source)        starts a copy into shared memory
//   sync()                      waits for those copies, and is the block's barrier
//   multiply(tile, column, b)   is every warp's mma.sync of that tile's inputs and weights `b` into sums[tile][column]
//   shared                      is the block's shared memory
//
// mma.m16n8k256 on bits and mma.m16n8k32 on bytes lay their registers out alike. Lane 4 g + t holds 32-bit words t and
// 4 + t of rows g and g + 8 of A and of column g of B, and the sums of rows g and g + 8 with columns 2 t and 2 t + 1.
// The order of a dot product is free, so those two words are the halves of word t of a step of four 64-bit words. The
// order of the channels is free too: column 2 t + i of product j is channel 16 t + 2 j + i, so that a thread ends up
// with one whole strip and the epilogue needs no exchange between lanes.

#include "physics/bnn/engine/plan/plan.hpp"
#include "physics/bnn/engine/portable/strip.hpp"

namespace millrace::bnn::detail {

inline constexpr int block_threads = 128;
inline constexpr int step_words = 4;
inline constexpr int products = group_channels / 8;
/// The steps whose weights are in shared memory at a time.
inline constexpr int staged_steps = 9;

/// One lane's B operands of two products.
struct alignas(16) WeightPair {
  std::uint64_t words[2];
};
inline constexpr int step_pairs = 32 * products / 2;
static_assert(step_pairs == block_threads);

/// Makes the weights (group, plane, step, pair of products, lane) and folds their popcounts into the offsets.
void arrange_for_tensor_cores(Stage& stage);

/// One lane's registers of A and B, in the instruction's order.
struct MmaOperands {
  std::uint32_t a[4];
  std::uint32_t b[2];
};

template <bool Bits>
struct Registers {
  /// Bytes keep their floats beside their sums, which leaves room for one tile.
  static constexpr int tiles = Bits ? 2 : 1;
  static constexpr int rows = 2 * tiles;
  static constexpr int block_pixels = block_threads / 32 * 16 * tiles;

  Place places[rows];
  std::uint64_t inputs[rows];  ///< rows g and g + 8 of each tile
  std::uint64_t next_inputs[rows];
  std::uint64_t weights[2];
  int sums[tiles][products + 1][4];  ///< The last product, with weights of all ones, counts the input's bits.
  Strip<float> values[rows];

  /// The first of the thread's pixels, which are 8 apart.
  static MILLRACE_BNN_INLINE int first_pixel(int block_row, int thread) {
    return block_row * block_pixels + thread / 32 * 16 * tiles + thread % 32 / 4;
  }
  MILLRACE_BNN_INLINE int sum(int row, int channel) const {
    return sums[row / 2][channel / 2][row % 2 * 2 + channel % 2];
  }

  MILLRACE_BNN_INLINE MmaOperands operands(int tile, int which) const {
    const auto half = [](std::uint64_t word, int index) { return static_cast<std::uint32_t>(word >> 32 * index); };
    const std::uint64_t upper = inputs[2 * tile];
    const std::uint64_t lower = inputs[2 * tile + 1];
    return {{half(upper, 0), half(lower, 0), half(upper, 1), half(lower, 1)},
            {half(weights[which], 0), half(weights[which], 1)}};
  }

  MILLRACE_BNN_INLINE void fetch(const Layer& layer, int thread, int step, int plane) {
    const Tap tap = layer.taps[step * step_words + thread % 4];
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < rows; ++row) next_inputs[row] = patch_word(layer, places[row], tap, plane);
  }
};

/// Multiplies one plane of the block's patches by its weights.
template <bool Bits, class Block>
MILLRACE_BNN_INLINE void multiply_plane(Block& block, const Layer& layer, int group, int plane) {
  using Mine = Registers<Bits>;
  const int steps = divide_up(layer.words, step_words);
  const auto* weights =
      static_cast<const WeightPair*>(layer.weights) + (std::int64_t{group} * layer.planes + plane) * steps * step_pairs;
  block.each([&](int thread, Mine& mine) {
    mine.fetch(layer, thread, 0, plane);
    MILLRACE_BNN_UNROLL
    for (int i = 0; i < Mine::tiles * (products + 1) * 4; ++i)
      mine.sums[i / 4 % Mine::tiles][i / 4 / Mine::tiles][i % 4] = 0;
  });
  for (int begin = 0; begin < steps; begin += staged_steps) {
    const int count = lesser(int{staged_steps}, steps - begin);
    if (begin > 0 || plane > 0) block.sync();
    block.each([&](int thread, Mine&) {
      for (int step = 0; step < count; ++step) {
        block.stage(step * step_pairs + thread, weights + std::int64_t{begin + step} * step_pairs + thread);
      }
    });
    block.sync();
    for (int step = 0; step < count; ++step) {
      // The next step's inputs travel while this step multiplies.
      block.each([&](int thread, Mine& mine) {
        MILLRACE_BNN_UNROLL
        for (int row = 0; row < Mine::rows; ++row) mine.inputs[row] = mine.next_inputs[row];
        mine.fetch(layer, thread, begin + step + 1, plane);
      });
      MILLRACE_BNN_UNROLL
      for (int pair = 0; pair < products / 2; ++pair) {
        block.each([&](int thread, Mine& mine) {
          const WeightPair loaded = block.shared[step * step_pairs + pair * 32 + thread % 32];
          mine.weights[0] = loaded.words[0];
          mine.weights[1] = loaded.words[1];
        });
        MILLRACE_BNN_UNROLL
        for (int i = 0; i < 2 * Mine::tiles; ++i) block.multiply(i / 2, 2 * pair + i % 2, i % 2);
      }
      if (Bits) {
        block.each([](int, Mine& mine) { mine.weights[0] = ~std::uint64_t{0}; });
        MILLRACE_BNN_UNROLL
        for (int tile = 0; tile < Mine::tiles; ++tile) block.multiply(tile, products, 0);
      }
    }
  }
}

template <bool Bits>
MILLRACE_BNN_INLINE std::int64_t count_blocks(const Layer& layer) {
  return std::int64_t{divide_up(layer.pixels, Registers<Bits>::block_pixels)} *
         (layer.padded_channels / group_channels);
}

/// Neighbouring blocks take the groups of the same pixels, which they then find in the cache.
template <bool Bits, class Block>
MILLRACE_BNN_INLINE void convolve_block(Block& block, const Layer& layer, int index) {
  using Mine = Registers<Bits>;
  const int groups = layer.padded_channels / group_channels;
  const int block_row = index / groups;
  const int group = index % groups;
  const auto first_channel = [&](int thread) { return group * group_channels + thread % 4 * strip_channels; };
  block.each([&](int thread, Mine& mine) {
    MILLRACE_BNN_UNROLL
    for (int row = 0; row < Mine::rows; ++row) {
      mine.places[row] = place_of(layer, Mine::first_pixel(block_row, thread) + 8 * row);
      if (Bits) continue;
      mine.values[row] = load_strip(layer.byte_offsets + offset_row(layer, mine.places[row]) + first_channel(thread));
    }
  });
  for (int plane = 0; plane < (Bits ? 1 : layer.planes); ++plane) {
    multiply_plane<Bits>(block, layer, group, plane);
    block.each([&](int thread, Mine& mine) {
      MILLRACE_BNN_UNROLL
      for (int row = 0; row < Mine::rows; ++row) {
        float(&values)[strip_channels] = mine.values[row].at;
        if (Bits) {
          // popcount(a XOR w) = popcount(a) + popcount(w) - 2 popcount(a AND w)
          const auto& offsets =
              load_strip(layer.bit_offsets + offset_row(layer, mine.places[row]) + first_channel(thread));
          const int input_ones = mine.sum(row, 2 * products);
          for (int i = 0; i < strip_channels; ++i) {
            values[i] = static_cast<float>(offsets.at[i] - 2 * input_ones + 4 * mine.sum(row, i));
          }
        } else {
          for (int i = 0; i < strip_channels; ++i) {
            values[i] = multiply_add(layer.plane_scales[plane], static_cast<float>(mine.sum(row, i)), values[i]);
          }
        }
      }
    });
  }
  block.each([&](int thread, Mine& mine) {
    const int rows = divide_up(layer.pixels - Mine::first_pixel(block_row, thread), 8);
    finish_strips<true>(layer, mine.places, rows, first_channel(thread), mine.values);
  });
}

}  // namespace millrace::bnn::detail
