#pragma once

#include <cstddef>

#include "core/exec/cuda/check.hpp"

// Teams as plain blocks of threads, for short kernels. Kokkos puts a loop over the league around a team's work, which
// costs them instructions and, since indices are hoisted out of it, many registers.

namespace millrace::internal {

struct BlockTeam {
  int index;
  void* scratch;
  unsigned thread;
  unsigned threads;

  __device__ void barrier() const { __syncthreads(); }

  /// As GpuTeam's.
  template <class Body>
  __device__ __forceinline__ void for_each(int rows, int columns, const Body& body) const {
#pragma unroll 1
    for (unsigned i = thread; i < static_cast<unsigned>(rows * columns); i += threads)
      body(static_cast<int>(i / columns), static_cast<int>(i % columns));
    barrier();
  }
};

template <int MostThreads, int Resident, class Body>
__global__ __launch_bounds__(MostThreads, Resident) void run_block(const __grid_constant__ Body body) {
  extern __shared__ double2 block_scratch[];
  body(BlockTeam{static_cast<int>(blockIdx.x), block_scratch, threadIdx.x, blockDim.x});
}

/// Enqueues `body(team)` for each block. The compiler leaves registers for `Resident` blocks of `MostThreads` each.
template <int MostThreads, int Resident, class Body>
void parallel_for_blocks(const char* label, Stream& stream, int blocks, int threads, std::size_t scratch_bytes,
                         const Body& body) {
  if (blocks == 0) return;
  run_block<MostThreads, Resident><<<blocks, threads, scratch_bytes, cuda_stream(stream)>>>(body);
  check_cuda(cudaGetLastError(), label);
}

}  // namespace millrace::internal
