#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include "physics/bnn/engine/tensor_cores/block.hpp"
#include "tests/physics/bnn/engine/paths.hpp"

namespace millrace::bnn::test {
namespace {

using namespace detail;

/// Runs a block's threads one after another. Copies to shared memory land only at the barrier, and one that starts
/// while another warp could still be reading spoils that memory, so a missing barrier gives wrong sums.
template <bool Bits>
class EmulatedBlock {
 public:
  SharedMemory shared = {};

  template <class Body>
  void each(const Body& body) {
    for (int thread = 0; thread < block_threads; ++thread) body(thread, threads_[thread]);
  }
  void stage(int index, const WeightPair* source) {
    copies_.emplace_back(index, read_since_sync_ ? WeightPair{} : *source);
  }
  void sync() {
    for (const auto& [index, pair] : copies_) shared.weights[index] = pair;
    copies_.clear();
    read_since_sync_ = false;
  }

  /// Builds the matrices from the lanes' registers as the PTX manual lays them out, in rows of 32-bit words.
  void multiply(int step, int product, int which) {
    read_since_sync_ = true;
    for (int warp = 0; warp < block_threads; warp += 32) {
      std::uint32_t a[16][8];
      std::uint32_t b[8][8];
      for (int lane = 0; lane < 32; ++lane) {
        const Registers& mine = threads_[warp + lane];
        const MmaOperands operands = mine.operands(step, which);
        for (int i = 0; i < 4; ++i) a[lane / 4 + 8 * (i % 2)][lane % 4 + 4 * (i / 2)] = operands.a[i];
        for (int i = 0; i < 2; ++i) b[lane / 4][lane % 4 + 4 * i] = operands.b[i];
      }
      for (int lane = 0; lane < 32; ++lane) {
        for (int i = 0; i < 4; ++i) {
          threads_[warp + lane].sums[product][i] += dot(a[lane / 4 + 8 * (i / 2)], b[2 * (lane % 4) + i % 2]);
        }
      }
    }
  }

 private:
  static int dot(const std::uint32_t (&row)[8], const std::uint32_t (&column)[8]) {
    int sum = 0;
    if constexpr (Bits) {
      for (int word = 0; word < 8; ++word) sum += std::popcount(row[word] & column[word]);
    } else {
      const auto bytes = std::bit_cast<std::array<std::uint8_t, 32>>(row);
      const auto signs = std::bit_cast<std::array<std::int8_t, 32>>(column);
      for (int k = 0; k < 32; ++k) sum += bytes[k] * signs[k];
    }
    return sum;
  }

  Registers threads_[block_threads] = {};
  std::vector<std::pair<int, WeightPair>> copies_;
  bool read_since_sync_ = false;
};

template <Product Kind>
void launch(const char*, Stream& stream, const Layer& layer) {
  using Block = EmulatedBlock<Kind != Product::bytes>;
  stream.fence();
  const int rows = count_block_rows(layer, 2);  // So few that a block takes several tiles.
  for (int index = 0; index < rows * layer.padded_channels / group_channels; ++index) {
    BlockConvolution<Kind, Block>(*std::make_unique<Block>(), layer, index).run(rows);
  }
}

void launch_bits(const char* label, Stream& stream, const Layer& layer) {
  (stays_whole(layer.epilogue) ? launch<Product::bits_to_whole_numbers> : launch<Product::bits>)(label, stream, layer);
}

}  // namespace

Kernels emulated_tensor_cores() {
  return {arrange_for_tensor_cores, launch_bits, launch<Product::bytes>, portable_kernels().reals};
}

}  // namespace millrace::bnn::test
