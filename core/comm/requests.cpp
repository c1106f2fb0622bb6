#include "core/comm/requests.hpp"

#include <chrono>

#include "core/comm/detail/waiting.hpp"
#include "core/profile/detail/thread_region.hpp"

namespace millrace {
namespace {

bool test_all(std::vector<MPI_Request>& requests) {
  if (requests.empty()) return true;
  int done = 0;
  MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
  if (done != 0) requests.clear();
  return done != 0;
}

}  // namespace

Requests::~Requests() {
  if ((sends_.empty() && receives_.empty()) || !detail::mpi_is_running()) return;
  // The buffers are about to be freed, while MPI goes on to deliver the error message.
  for (MPI_Request& request : receives_) {
    if (request != MPI_REQUEST_NULL) MPI_Cancel(&request);
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  detail::Backoff backoff;
  while (!test() && std::chrono::steady_clock::now() < deadline) backoff.pause();
}

bool Requests::test() {
  const bool received = test_all(receives_);
  return test_all(sends_) && received;
}

void Requests::wait(std::string_view what) {
  if (sends_.empty() && receives_.empty()) return;
  const detail::ThreadRegion region("millrace::comm::messages", Work::communication());
  detail::wait_until(what, [this] { return test(); });
}

}  // namespace millrace
