#include "core/comm/detail/route.hpp"

#include <cstdio>

#include "core/comm/detail/host.hpp"
#include "core/comm/detail/nccl.hpp"
#include "core/error.hpp"
#include "core/exec/stream.hpp"

namespace millrace::detail {

Route choose_route(Route wanted, const RouteFacts& facts) {
  if (wanted == Route::nccl && !facts.nccl_is_usable) {
    throw InputError("NCCL was asked for, but it needs a CUDA build with NCCL and a GPU of its own for each rank");
  }
  if (wanted == Route::direct && !facts.device_is_host && !facts.mpi_is_cuda_aware) {
    [[maybe_unused]] static const int once = std::fputs(
        "warning: this MPI does not say that it is CUDA-aware; if the run crashes, take parallel.route=direct out\n",
        stderr);
  }
  if (wanted != Route::automatic) return wanted;
  if (facts.device_is_host || facts.mpi_is_cuda_aware) return Route::direct;
  return facts.nccl_is_usable ? Route::nccl : Route::staged;
}

bool mpi_is_cuda_aware() {
  // Cray's MPICH and MVAPICH are switched by the user; Open MPI and MPICH 4 can be asked.
  if (environment("MPICH_GPU_SUPPORT_ENABLED") == "1" || environment("MV2_USE_CUDA") == "1") return true;
  auto* const query = loaded_function<int()>("MPIX_Query_cuda_support");
  return query != nullptr && query() == 1;
}

RouteFacts route_facts(const Communicator& comm) {
  if (!on_gpu) return {};
  const bool aware = comm.size() > 1 && comm.all_reduce(mpi_is_cuda_aware() ? 1 : 0, ReduceOp::min) == 1;
  return {.device_is_host = false, .mpi_is_cuda_aware = aware, .nccl_is_usable = nccl_is_usable(comm)};
}

}  // namespace millrace::detail
