#pragma once

#include "core/comm/communicator.hpp"
#include "core/comm/detail/settings.hpp"

namespace millrace::detail {

/// What holds on every rank of a communicator.
struct RouteFacts {
  bool device_is_host = true;
  bool mpi_is_cuda_aware = false;
  bool nccl_is_usable = false;
};

/// Never `automatic`. Throws an InputError if NCCL is asked for and not usable.
Route choose_route(Route wanted, const RouteFacts& facts);

/// Asks the library that is loaded, which need not be the one that was compiled against.
bool mpi_is_cuda_aware();

/// Collective.
RouteFacts route_facts(const Communicator& comm);

}  // namespace millrace::detail
