#pragma once

#include "core/comm/collectives.hpp"

namespace millrace::detail {

/// By MPI's blocking calls, which are faster than its others. `data` is in place.
CollectiveStatistics run_with_mpi(const Communicator& comm, const Call& call, std::byte* data);

}  // namespace millrace::detail
