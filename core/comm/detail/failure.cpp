#include "core/comm/detail/failure.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>

namespace millrace::detail {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto time_for_all_to_fail = 3s;
constexpr auto time_for_claims_to_cross = 500ms;
constexpr int claim_tag = 0;

// Requests are left pending on purpose: the job is ending.

/// The lowest rank among those whose claim to speak has arrived since the last call, or the size of `comm`.
int lowest_claimant(const Communicator& comm) {
  int lowest = comm.size();
  for (;;) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, claim_tag, comm.native(), &found, &status);
    if (found == 0) return lowest;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, claim_tag, comm.native(), MPI_STATUS_IGNORE);
    lowest = std::min(lowest, status.MPI_SOURCE);
  }
}

/// Tells all ranks that this one will speak. Of claims that cross, the lowest rank's holds.
bool win_claim(const Communicator& comm) {
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (peer == comm.rank()) continue;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, peer, claim_tag, comm.native(), &request);
    MPI_Request_free(&request);
  }
  int lowest = comm.size();
  for (const auto end = Clock::now() + time_for_claims_to_cross; Clock::now() < end;) {
    lowest = std::min(lowest, lowest_claimant(comm));
    std::this_thread::sleep_for(100us);
  }
  return comm.rank() < lowest;
}

enum class Outcome : std::uint8_t { completed, claimed_by_another, timed_out };

Outcome await(const Communicator& comm, MPI_Request& request, Clock::duration patience) {
  for (const auto end = Clock::now() + patience; Clock::now() < end;) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return Outcome::completed;
    if (lowest_claimant(comm) < comm.size()) return Outcome::claimed_by_another;
    std::this_thread::sleep_for(200us);
  }
  return Outcome::timed_out;
}

}  // namespace

Verdict settle_failure(const Communicator& comm, bool has_message, int status) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(comm.native(), &request);
  // A rank with nothing to say lets those with a message claim first.
  Outcome outcome = await(comm, request, time_for_all_to_fail * (has_message ? 1 : 2));

  // A rank that has given up on the barrier stays out of this second round, so its claim cannot be overlooked.
  struct Candidate {
    int order;
    int status;
  };
  static Candidate first{};  // MPI may still use it after this function has returned
  if (outcome == Outcome::completed) {
    first = {comm.rank() + (has_message ? 0 : comm.size()), status};
    MPI_Iallreduce(MPI_IN_PLACE, &first, 1, MPI_2INT, MPI_MINLOC, comm.native(), &request);
    outcome = await(comm, request, time_for_all_to_fail);
  }
  if (outcome == Outcome::completed) return {true, first.order % comm.size() == comm.rank(), first.status};
  return {false, outcome == Outcome::timed_out && win_claim(comm), status};
}

}  // namespace millrace::detail
