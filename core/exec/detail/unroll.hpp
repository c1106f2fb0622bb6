#pragma once

// A GPU keeps an array in registers only if every loop over it is unrolled, and loads four numbers at once only if it
// knows their alignment. A processor is better off with its compiler's own choices.

#if defined(__CUDA_ARCH__)
#define MILLRACE_UNROLL_ON_GPU _Pragma("unroll")
#define MILLRACE_ALIGNED_ON_GPU(pointer) (static_cast<decltype(pointer + 0)>(__builtin_assume_aligned(pointer, 16)))
#else
#define MILLRACE_UNROLL_ON_GPU
#define MILLRACE_ALIGNED_ON_GPU(pointer) (pointer)
#endif
