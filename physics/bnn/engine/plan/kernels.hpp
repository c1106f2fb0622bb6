#pragma once

// What runs the stages of a plan. The folders portable, x86 and tensor_cores each supply their part of it.

#include "core/exec/stream.hpp"
#include "physics/bnn/engine/plan/plan.hpp"

namespace millrace::bnn::detail {

using Launch = void (*)(const char* label, Stream& stream, const Layer& layer);

void gather_byte_words(const char* label, Stream& stream, const Layer& layer);
/// The convolution of quads.hpp.
void convolve_quads(const char* label, Stream& stream, const Layer& layer);
/// Copies, flattens or pools numbers, or counts their thresholds.
void move_numbers(const char* label, Stream& stream, const Layer& layer, StageKind kind);

/// One kernel path's stages. All paths add in the same order, so they agree in every bit.
struct Kernels {
  /// Puts a convolution's weights and offsets into the form that these kernels read.
  void (*arrange)(Stage& stage);
  Launch bits;
  Launch bytes;
  Launch reals;
  Launch quads = convolve_quads;
  Launch byte_words = gather_byte_words;
  decltype(&move_numbers) numbers = move_numbers;
};

Kernels portable_kernels();

// Only in builds that can have them.
Kernels avx2_kernels();
Kernels avx512_kernels();
Kernels tensor_core_kernels();
Kernels byte_tensor_core_kernels();
/// Those that the calling thread's GPU, and the code compiled for it, have the instructions for; the faster first.
std::vector<KernelPath> tensor_core_paths();

Kernels kernels_of(KernelPath available_path);

// The stages that all paths share.

/// `byte_values` is (row, byte), with one row for each channel or one for all.
void normalize(const char* label, Stream& stream, const Layer& layer, const float* byte_values, int rows);
void pool_bits(const char* label, Stream& stream, const Layer& layer);

}  // namespace millrace::bnn::detail
