#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"

namespace millrace {

class Stream;

/// A contiguous piece of device memory that goes to, or comes from, the rank `peer`.
struct Message {
  int peer = 0;
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// A fixed set of messages, sent again and again while other work computes.
///
/// Messages between two ranks pair up in the order given. Lists and messages may be empty, and a rank may be its own
/// peer. Several exchanges may be in flight if all ranks start them in one order. start and finish allocate nothing
/// and may be called inside Graph::run.
class Exchange {
 public:
  /// Collective. Throws a RunError on all ranks if some rank does not expect what another sends.
  Exchange(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
           const std::string& label);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  Exchange(Exchange&&) noexcept;
  Exchange& operator=(Exchange&&) noexcept;
  ~Exchange();

  /// Sends once the work enqueued so far is done. Until finish, sent data may only be read and received data is
  /// undefined.
  void start(Stream& stream);
  /// Work enqueued from now on sees the received data and may overwrite the sent data.
  void finish(Stream& stream);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace
