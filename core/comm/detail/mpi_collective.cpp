#include "core/comm/detail/mpi_collective.hpp"

#include <vector>

#include "core/comm/detail/numbers.hpp"
#include "core/comm/detail/waiting.hpp"

namespace millrace::detail {
namespace {

#ifdef MPICH_VERSION
constexpr bool reduces_in_place_anywhere = false;  // MPICH 4.0 reads from MPI_IN_PLACE unless the root is rank 0.
#else
constexpr bool reduces_in_place_anywhere = true;
#endif

const void* source_at_root(const Call& call, const std::byte* piece, int count) {
  if (reduces_in_place_anywhere || call.root == 0) return MPI_IN_PLACE;
  thread_local std::vector<std::byte> copy;
  copy.assign(piece, piece + count * size_of(call.type));
  return copy.data();
}

}  // namespace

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
      const void* source = is_root ? source_at_root(call, data + offset, count) : piece;
      MPI_Reduce(source, is_root ? piece : nullptr, count, type, mpi_op(call.type, call.op), call.root, comm.native());
    }
  });
  return {.algorithm = CollectiveAlgorithm::mpi, .transport = "mpi"};
}

}  // namespace millrace::detail
