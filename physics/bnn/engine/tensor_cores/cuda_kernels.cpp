#include <Kokkos_Core.hpp>  // Sends this file to nvcc.

#include <limits>

#include "core/exec/cuda/check.hpp"
#include "physics/bnn/engine/detail/kernels.hpp"
#include "physics/bnn/engine/tensor_cores/block.hpp"

namespace millrace::bnn::detail {
namespace {

using millrace::detail::check_cuda;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

#define MILLRACE_BNN_MMA(instruction)                                                         \
  asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                   \
               : "r"(in.a[0]), "r"(in.a[1]), "r"(in.a[2]), "r"(in.a[3]), "r"(in.b[0]), "r"(in.b[1]))

template <bool Bits>
struct CudaBlock {
  const WeightPair* shared;
  Registers<Bits> mine;

  template <class Body>
  MILLRACE_BNN_INLINE void each(const Body& body) {
    __builtin_assume(threadIdx.x < block_threads);
    body(static_cast<int>(threadIdx.x), mine);
  }
  MILLRACE_BNN_INLINE void stage(int index, const WeightPair* source) const {
    const auto target = static_cast<unsigned>(__cvta_generic_to_shared(shared + index));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(target), "l"(__cvta_generic_to_global(source))
                 : "memory");
  }
  MILLRACE_BNN_INLINE void sync() const {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
  }
  MILLRACE_BNN_INLINE void multiply(int tile, int product, int which) {
    int(&sums)[4] = mine.sums[tile][product];
    const MmaOperands in = mine.operands(tile, which);
    if constexpr (Bits) {
      // Hopper has AND in hardware, and builds XOR from two of them.
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc");
    } else {
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32");
    }
  }
};

#endif

template <bool Bits>
__global__ __launch_bounds__(block_threads, 4) void convolve_on_tensor_cores([[maybe_unused]] const Layer layer) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  __shared__ WeightPair shared[staged_steps * step_pairs];
  CudaBlock<Bits> block;
  block.shared = shared;
  convolve_block<Bits>(block, layer, static_cast<int>(blockIdx.x));
#endif
}

template <bool Bits>
void launch(const char*, Stream& stream, const Layer& layer) {
  const std::int64_t blocks = count_blocks<Bits>(layer);
  if (blocks > std::numeric_limits<int>::max()) throw RunError("a convolution is too large; make the batch smaller");
  cudaStream_t handle = millrace::detail::cuda_stream(stream);
  convolve_on_tensor_cores<Bits><<<static_cast<unsigned>(blocks), block_threads, 0, handle>>>(layer);
  check_cuda(cudaGetLastError(), "launching a convolution");
}

}  // namespace

bool tensor_cores_available() {
  millrace::detail::use_runtime_device();
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, convolve_on_tensor_cores<true>), "asking for tensor cores");
  // Code that was compiled for an older GPU has an empty kernel, also when a newer GPU runs it.
  return attributes.ptxVersion >= 80;
}

Kernels tensor_core_kernels() {
  return {arrange_for_tensor_cores, launch<true>, launch<false>, portable_kernels().reals};
}

}  // namespace millrace::bnn::detail
