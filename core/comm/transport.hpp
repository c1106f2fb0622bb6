#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/comm/detail/agreement.hpp"
#include "core/comm/exchange.hpp"
#include "core/comm/settings.hpp"

namespace millrace::internal {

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

/// An NCCL communicator. Its calls enqueue and do not wait. The loss of a peer ends the job with status 1.
class Nccl {
 public:
  Nccl() = default;
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  virtual ~Nccl() = default;

  /// Whether NCCL has the type and the operation, and treats NaN as ReduceOp promises.
  [[nodiscard]] virtual bool supports(const Call& call) const = 0;
  /// In place, between the stream's earlier and later work.
  virtual void run(Stream& stream, const Call& call, void* data) = 0;

  /// One stream for the calls of all NCCL communicators, whose kernels could deadlock if they ran in any order.
  virtual Stream& exchange_stream() = 0;
  /// Enqueues on exchange_stream().
  virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;
};

/// Collective: whether NCCL is built in and each rank has a GPU of its own.
bool nccl_is_usable(const Communicator& comm);

/// Collective. NCCL communicators are slow to make and large, so callers with the same ranks share one.
std::shared_ptr<Nccl> connect_nccl(const Communicator& comm);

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

  /// Other messages, as in RemoteMessages, between two rounds.
  virtual void redirect(std::vector<Message> sends, std::vector<Message> receives) = 0;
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

}  // namespace millrace::internal
