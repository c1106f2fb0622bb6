#pragma once

#include <memory>
#include <span>

#include "core/comm/communicator.hpp"
#include "core/comm/detail/agreement.hpp"
#include "core/comm/exchange.hpp"

namespace millrace::detail {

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

}  // namespace millrace::detail
