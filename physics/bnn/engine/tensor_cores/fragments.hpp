#pragma once

// How a convolution's weights lie for the tensor cores.
//
// mma.m16n8k256 on bits and mma.m16n8k32 on bytes lay their registers out alike. Lane 4 g + t holds 32-bit words t and
// 4 + t of rows g and g + 8 of A and of column g of B, and the sums of rows g and g + 8 with columns 2 t and 2 t + 1.
// The order of a dot product is free, so those two words are the halves of word t of a step of four 64-bit words. The
// order of the channels is free too: column 2 t + i of product j is channel 16 t + 2 j + i, so that a thread ends up
// with one whole strip and the epilogue needs no exchange between lanes.

#include "physics/bnn/engine/plan/plan.hpp"

namespace millrace::bnn::detail {

inline constexpr int step_words = 4;
inline constexpr int products = group_channels / 8;

/// One lane's B operands of two products.
struct alignas(16) WeightPair {
  std::uint64_t words[2];
};
inline constexpr int step_pairs = 32 * products / 2;

/// Makes the weights (group, plane, step, pair of products, lane) and folds their popcounts into the offsets.
void arrange_for_tensor_cores(Stage& stage);
/// The same, with the bits of each byte of one-bit weights reversed. Masked bit i of an input's byte is then 2^i and
/// its weight's 2^(7 - i), so that a product of bytes counts the pairs of set bits, 128 times.
void arrange_for_byte_products(Stage& stage);
/// Whether that count stays within 32 bits for a patch of so many words. Longer ones keep the product of bits.
inline bool suits_byte_products(int words) { return words < (1 << (32 - 7 - 6)); }

}  // namespace millrace::bnn::detail
