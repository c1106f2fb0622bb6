#pragma once

#include <mpi.h>

#include <string_view>
#include <vector>

namespace millrace {

/// A set of messages under way. It can be reused, and then allocates nothing.
class Requests {
 public:
  Requests() = default;
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;
  Requests(Requests&&) noexcept = default;
  Requests& operator=(Requests&&) = delete;
  /// Gives unfinished messages a second, then abandons them: that happens only while a job fails.
  ~Requests();

  /// Moves the messages on and says whether all have finished; if so, the set is empty again.
  bool test();
  /// `what` completes the watchdog's sentence "rank 3 has waited 60 s for ...".
  void wait(std::string_view what);

 private:
  friend class Communicator;
  std::vector<MPI_Request> sends_;
  std::vector<MPI_Request> receives_;
};

}  // namespace millrace
