#include "core/comm/detail/mpi_collective.hpp"

#include "core/comm/detail/numbers.hpp"
#include "core/comm/detail/waiting.hpp"

namespace millrace::detail {

CollectiveStatistics run_with_mpi(const Communicator& comm, const Call& call, std::byte* data) {
  const Waiting waiting("a collective call of MPI");
  for_each_mpi_piece(comm.size() > 1 ? call.count : 0, size_of(call.type), [&](std::size_t offset, int count) {
    void* piece = data + offset;
    MPI_Datatype type = mpi_type(call.type);
    if (call.kind == CallKind::broadcast) {
      MPI_Bcast(piece, count, type, call.root, comm.native());
    } else if (call.kind == CallKind::all_reduce) {
      MPI_Allreduce(MPI_IN_PLACE, piece, count, type, mpi_op(call.type, call.op), comm.native());
    } else {
      const bool is_root = comm.rank() == call.root;
      MPI_Reduce(is_root ? MPI_IN_PLACE : piece, is_root ? piece : nullptr, count, type, mpi_op(call.type, call.op),
                 call.root, comm.native());
    }
  });
  return {.algorithm = CollectiveAlgorithm::mpi, .transport = "mpi"};
}

}  // namespace millrace::detail
