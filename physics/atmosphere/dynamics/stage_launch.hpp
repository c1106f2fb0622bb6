#pragma once

#include <algorithm>

#include "physics/atmosphere/dynamics/stage_kernel.hpp"

// How a processor and a GPU go through the steps of a StageKernel.

#if MILLRACE_BACKEND_CUDA
#include "core/exec/cuda/blocks.hpp"
#endif

namespace millrace::atmosphere::detail {

#if !MILLRACE_BACKEND_CUDA

/// A processor takes a few harmonics through one step after the other, so that none waits for its own last step.
template <class Real>
struct StageOfHarmonics {
  using Kernel = StageKernel<Real>;
  using Task = typename Kernel::Task;
  using Layers = typename Kernel::Layers;
  static constexpr int width = Kernel::width;
  static constexpr int harmonics_at_once = 4;

  Kernel kernel;

  /// The explicit part only moves data and the products only compute, so they fetch for the next harmonics.
  struct Ahead {
    const Real* first;
    const Real* second;
  };

  void operator()(std::int64_t batch) const {
    constexpr int most_scratch = 2 * Kernel::pressures * (SigmaLayers::max_layers + width) + 2 * width;
    alignas(64) Real scratch[harmonics_at_once * most_scratch];
    const Kernel& own = kernel;
    const int layers = own.order.layers;
    const int first = static_cast<int>(batch) * harmonics_at_once;
    const int count = std::min(harmonics_at_once, own.harmonics - first);
    const std::ptrdiff_t size = (own.scratch_size() + width - 1) / width * width;
    const auto for_each = [&](const auto& body) __attribute__((always_inline)) {
#pragma GCC unroll 1
      for (int i = 0; i < count; ++i)
        body(own.task_of(first + i, scratch + i * size), std::min(first + harmonics_at_once + i, own.harmonics - 1));
    };
    for_each([&](const Task& task, int /*next*/) { explicit_parts(own, task); });
    for_each([&](const Task& task, int next) {
      const int row = own.factors[next].row_above;
      step<Kernel::add_pressure_forces>(own, task, {own.spectra.re(row), own.spectra.im(row)});
    });
    for_each([&](const Task& task, int next) {
      step<Kernel::solve_divergence>(own, task, {own.base.re(next), own.memory.re(next)});
    });
    for_each([&](const Task& task, int next) {
      Layers outflows{};
      for (Lanes<Real> some{0, width}; some.first < layers; some.first += width)
        outflows = outflows + load(task.sides, Kernel::solution, 0, some) * some.load(own.tables.thickness);
      own.finish_pressure(task, {internal::sum_lanes<Real>(outflows.re), internal::sum_lanes<Real>(outflows.im)});
      step<Kernel::compress>(own, task, {own.previous.re(next), own.target.re(next)});
    });
  }

  static KOKKOS_FORCEINLINE_FUNCTION void explicit_parts(const Kernel& own, const Task& task) {
    own.explicit_pressure(task);
    const int layers = own.order.layers;
    int k = 0;
    for (; k + width <= layers; k += width) {
      // Or the compiler sets up a pointer on the stack for each of some fifty rows, for a few turns of this loop.
      asm("" : "+r"(k));
      own.explicit_part(task, {k, width});
    }
    if (k < layers) own.explicit_part(task, {k, layers - k});
  }

  template <typename Kernel::Step Which>
  static KOKKOS_FORCEINLINE_FUNCTION void step(const Kernel& own, const Task& task, Ahead ahead) {
    const int packs = own.tables.stride / width;
    int pack = 0;
    for (; packs - pack > 5 || packs - pack == 4; pack += 4) product<Which, 4>(own, task, pack * width, ahead);
    if (packs - pack == 5) product<Which, 5>(own, task, pack * width, ahead);
    if (packs - pack == 3) product<Which, 3>(own, task, pack * width, ahead);
    if (packs - pack == 2) product<Which, 2>(own, task, pack * width, ahead);
    if (packs - pack == 1) product<Which, 1>(own, task, pack * width, ahead);
  }

  template <typename Kernel::Step Which, int Packs>
  static KOKKOS_FORCEINLINE_FUNCTION void product(const Kernel& own, const Task& task, int first, Ahead& ahead) {
    // With few Packs, odd columns have sums of their own, or each addition would wait for the last.
    constexpr int odd = Packs < 4 ? 1 : 0;
    const int layers = own.order.layers;
    const std::ptrdiff_t stride = own.tables.stride;
    const Real* const re = task.sides.re(Kernel::template operand_of<Which>);
    const Real* const im = task.sides.im(Kernel::template operand_of<Which>);
    std::ptrdiff_t j = Which == Kernel::add_pressure_forces ? first : 0;  // That matrix is triangular.
    const Real* column = own.template matrix_of<Which>(task) + j * stride + first;
    Layers sums[1 + odd][Packs] = {};
    const auto add = [&](Layers* to, std::ptrdiff_t which) {
      for (int i = 0; i < Packs; ++i) to[i] = to[i] + Kernel::times(column + i * width, re[which], im[which]);
      column += stride;
    };
    // Rows of the spectra and of the states have about 7 numbers a layer, which are fetched over all columns.
    const std::ptrdiff_t advance = std::min<std::ptrdiff_t>(14 * Packs * width / layers + 1, 64 / sizeof(Real));
    for (; j + 1 < layers; j += 2) {
      internal::prefetch_line(ahead.first);
      internal::prefetch_line(ahead.second);
      ahead = {ahead.first + advance, ahead.second + advance};
      add(sums[0], j);
      add(sums[odd], j + 1);
    }
    if (j < layers) add(sums[0], j);
#pragma GCC unroll 5
    for (int i = 0; i < Packs; ++i) {
      const int k = first + i * width;
      const Lanes<Real> some{k, i + 1 < Packs ? width : std::min(width, layers - k)};
      own.template hand_on<Which>(task, some, odd == 1 ? sums[0][i] + sums[odd][i] : sums[0][i]);
    }
  }
};

#else

/// A GPU's team takes a few harmonics, mostly of one degree. In the products a warp has a few layers of each, so that
/// they share its loads of the matrix.
template <class Real>
struct StageOfTeam {
  using Kernel = StageKernel<Real>;
  using Task = typename Kernel::Task;
  using Layers = typename Kernel::Layers;
  struct alignas(16) Four {
    Real at[4];
  };

  Kernel kernel;
  int log_harmonics;

  __device__ void operator()(const internal::BlockTeam& team) const {
    const int first = team.index << log_harmonics;
    const int count = kernel.harmonics - first < 1 << log_harmonics ? kernel.harmonics - first : 1 << log_harmonics;
    const auto task_at = [&](int place) {
      return kernel.task_of(kernel.factors[first + place].in_order_of_degree,
                            static_cast<Real*>(team.scratch) + place * kernel.scratch_size());
    };
    const int thread = static_cast<int>(team.thread);
    const int place = thread & ((1 << log_harmonics) - 1);
    const Task task = task_at(place < count ? place : 0);
    if (thread < count) kernel.explicit_pressure(task);
    team.for_each(count, kernel.order.layers, [&](int other, int k) { kernel.explicit_part(task_at(other), {k, 1}); });

    const int layer = place < count ? thread >> log_harmonics : kernel.order.layers;
    const int layers_at_once = static_cast<int>(team.threads) >> log_harmonics;
    step<Kernel::add_pressure_forces>(task, layer, layers_at_once);
    team.barrier();
    step<Kernel::solve_divergence>(task, layer, layers_at_once);
    team.barrier();
    step<Kernel::compress>(task, layer, layers_at_once);
    if (thread < count) {
      const Layers outflow = product(kernel.tables.thickness, 1, task, Kernel::solution, 0);
      kernel.finish_pressure(task, {internal::sum_lanes<Real>(outflow.re), internal::sum_lanes<Real>(outflow.im)});
    }
  }

  template <typename Kernel::Step Which>
  KOKKOS_FORCEINLINE_FUNCTION void step(const Task& task, int layer, int layers_at_once) const {
    MILLRACE_UNROLL_ON_GPU(1)
    for (int k = layer; k < kernel.order.layers; k += layers_at_once) {
      // That matrix is triangular, but a warp's threads should stay on the same column.
      const int first = Which == Kernel::add_pressure_forces ? k & ~7 : 0;
      kernel.template hand_on<Which>(task, {k, 1},
                                     product(kernel.template matrix_of<Which>(task) + k, kernel.tables.stride, task,
                                             Kernel::template operand_of<Which>, first));
    }
  }

  /// A matrix's row times a row of the scratch, from the column `first` on, which is a multiple of 4.
  KOKKOS_FORCEINLINE_FUNCTION Layers product(const Real* entries, std::int64_t stride, const Task& task, int row,
                                             int first) const {
    const Real* const re = task.sides.re(row);
    const Real* const im = task.sides.im(row);
    entries += first * stride;
    Layers sums[2] = {};
    int j = first;
    MILLRACE_UNROLL_ON_GPU(4)
    for (; j + 3 < kernel.order.layers; j += 4) {
      const Four four_re = *reinterpret_cast<const Four*>(re + j);
      const Four four_im = *reinterpret_cast<const Four*>(im + j);
      for (int i = 0; i < 4; ++i, entries += stride)
        sums[i % 2] = sums[i % 2] + Kernel::times(entries, four_re.at[i], four_im.at[i]);
    }
    MILLRACE_UNROLL_ON_GPU(1)
    for (; j < kernel.order.layers; ++j, entries += stride) sums[0] = sums[0] + Kernel::times(entries, re[j], im[j]);
    return sums[0] + sums[1];
  }
};

#endif

template <class Real>
void launch_stage(const char* label, Stream& stream, const StageKernel<Real>& kernel) {
#if MILLRACE_BACKEND_CUDA
  const std::size_t bytes = kernel.scratch_size() * sizeof(Real);
  static_assert(5 * SigmaLayers::max_layers * sizeof(Real) <= internal::most_gpu_scratch_bytes);
  const int layers = kernel.order.layers;
  int log_harmonics = 2;
  while (log_harmonics < 7 && layers << (log_harmonics + 1) <= 128) ++log_harmonics;
  while (bytes << log_harmonics > internal::most_gpu_scratch_bytes) --log_harmonics;
  internal::parallel_for_blocks<128, sizeof(Real) == 4 ? 8 : 5>(
      label, stream, (kernel.harmonics + (1 << log_harmonics) - 1) >> log_harmonics,
      std::min(((layers << log_harmonics) + 31) / 32 * 32, 128), bytes << log_harmonics,
      StageOfTeam<Real>{kernel, log_harmonics});
#else
  constexpr int at_once = StageOfHarmonics<Real>::harmonics_at_once;
  parallel_for(label, stream, (kernel.harmonics + at_once - 1) / at_once, StageOfHarmonics<Real>{kernel});
#endif
}

}  // namespace millrace::atmosphere::detail
