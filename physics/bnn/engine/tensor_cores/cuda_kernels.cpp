#include <Kokkos_Core.hpp>  // Sends this file to nvcc.

#include "core/exec/cuda/attributes.hpp"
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
  MILLRACE_BNN_INLINE explicit CudaBlock(SharedMemory& memory) : shared(memory) {}

  SharedMemory& shared;
  Registers mine;

  template <class Body>
  MILLRACE_BNN_INLINE void each(const Body& body) {
    __builtin_assume(threadIdx.x < block_threads);
    body(static_cast<int>(threadIdx.x), mine);
  }
  MILLRACE_BNN_INLINE void stage(int index, const WeightPair* source) const {
    const auto target = static_cast<unsigned>(__cvta_generic_to_shared(shared.weights + index));
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(target), "l"(__cvta_generic_to_global(source))
                 : "memory");
  }
  MILLRACE_BNN_INLINE void sync() const {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
  }
  MILLRACE_BNN_INLINE void multiply(int step, int product, int which) {
    int(&sums)[4] = mine.sums[product];
    const MmaOperands in = mine.operands(step, which);
    if constexpr (Bits) {
      // Hopper has AND in hardware, and builds XOR from two of them.
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc");
    } else {
      MILLRACE_BNN_MMA("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32");
    }
  }
};

#endif

constexpr int blocks_on_multiprocessor = 2;

template <Product Kind>
__global__ __launch_bounds__(block_threads,
                             blocks_on_multiprocessor) void convolve_on_tensor_cores([[maybe_unused]] const Layer layer,
                                                                                     [[maybe_unused]] int block_rows) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  __shared__ SharedMemory shared;
  CudaBlock<Kind != Product::bytes> block(shared);
  BlockConvolution<Kind, decltype(block)>(block, layer, static_cast<int>(blockIdx.x)).run(block_rows);
#endif
}

template <Product Kind>
void launch(const char*, Stream& stream, const Layer& layer) {
  cudaStream_t handle = millrace::detail::cuda_stream(stream);
  const int multiprocessors = millrace::detail::device_attribute(cudaDevAttrMultiProcessorCount);
  const int rows = count_block_rows(layer, blocks_on_multiprocessor * multiprocessors);
  if (rows == 0) return;
  convolve_on_tensor_cores<Kind>
      <<<rows*(layer.padded_channels / group_channels), block_threads, 0, handle>>>(layer, rows);
  check_cuda(cudaGetLastError(), "launching a convolution");
}

void launch_bits(const char* label, Stream& stream, const Layer& layer) {
  (stays_whole(layer.epilogue) ? launch<Product::bits_to_whole_numbers> : launch<Product::bits>)(label, stream, layer);
}

}  // namespace

bool tensor_cores_available() {
  millrace::detail::use_runtime_device();
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, convolve_on_tensor_cores<Product::bits>), "asking for tensor cores");
  // Code that was compiled for an older GPU has an empty kernel, also when a newer GPU runs it.
  return attributes.ptxVersion >= 80;
}

Kernels tensor_core_kernels() {
  return {arrange_for_tensor_cores, launch_bits, launch<Product::bytes>, portable_kernels().reals};
}

}  // namespace millrace::bnn::detail
