#pragma once

#include <memory>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/comm/exchange.hpp"

namespace millrace::detail {

/// The messages of an Exchange that are not empty and go to, or come from, other ranks.
struct RemoteMessages {
  Communicator comm;  // theirs alone
  std::vector<Message> sends;
  std::vector<Message> receives;
};

/// One route for the messages of an Exchange. No call blocks the host on a GPU.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  /// Begins once the stream's work so far is done.
  virtual void start(Stream& stream) = 0;
  /// Does what can be done now. True once the host has nothing left to do.
  virtual bool advance() = 0;
  /// After that, orders the stream's later work behind whatever the device still has to do.
  virtual void finish(Stream& stream) = 0;
};

/// Collective. Chooses the route by the settings and by what MPI, NCCL and the GPUs allow.
std::unique_ptr<Transport> make_transport(RemoteMessages messages);

std::unique_ptr<Transport> make_staged_transport(const RemoteMessages& messages, std::size_t chunk_bytes);

}  // namespace millrace::detail
