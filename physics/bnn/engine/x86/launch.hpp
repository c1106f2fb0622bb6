#pragma once

#include "physics/bnn/engine/plan/kernels.hpp"
#include "physics/bnn/engine/x86/tile.hpp"

namespace millrace::bnn::detail {

/// Shares a layer's tiles among the threads.
void run_tiles(const char* label, Stream& stream, const Layer& layer, TileKernel kernel);

template <const TileKernels& Tiles, TileKernel TileKernels::*Which>
void launch_tiles(const char* label, Stream& stream, const Layer& layer) {
  run_tiles(label, stream, layer, Tiles.*Which);
}

/// Takes the portable kernel for what the tiles cannot do.
void move_tiles(const char* label, Stream& stream, const Layer& layer, StageKind kind, const TileKernels& tiles);

/// Makes the weights (strip, plane, half word, channel in the strip), as vectors of 32-bit lanes read them.
void split_words(Stage& stage);

template <const TileKernels& Tiles>
Kernels kernels_of_tiles() {
  return {.arrange = split_words,
          .bits = launch_tiles<Tiles, &TileKernels::bits>,
          .bytes = launch_tiles<Tiles, &TileKernels::bytes>,
          .reals = launch_tiles<Tiles, &TileKernels::reals>,
          .quads = launch_tiles<Tiles, &TileKernels::quads>,
          .numbers = [](const char* label, Stream& stream, const Layer& layer, StageKind kind) {
            move_tiles(label, stream, layer, kind, Tiles);
          }};
}

}  // namespace millrace::bnn::detail
