#include "core/comm/detail/matching.hpp"

#include <fmt/format.h>

#include <cstdint>

#include "core/comm/detail/waiting.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

/// What passes from one rank to another.
struct Traffic {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t hash_of_sizes = 0;
  bool operator==(const Traffic&) const = default;
};

std::vector<Traffic> traffic_by_peer(const Communicator& comm, const std::vector<Message>& messages,
                                     const std::string& label) {
  constexpr std::uint64_t fnv_prime = 0x100000001b3;
  std::vector<Traffic> traffic(static_cast<std::size_t>(comm.size()));
  for (const Message& message : messages) {
    if (message.bytes == 0) continue;
    if (message.peer < 0 || message.peer >= comm.size()) {
      throw RunError(fmt::format("{}: rank {} names the peer {}, which is not one of the {} ranks", label, comm.rank(),
                                 message.peer, comm.size()));
    }
    if (message.data == nullptr)
      throw RunError(fmt::format("{}: a message of rank {} has no data", label, comm.rank()));
    Traffic& entry = traffic[static_cast<std::size_t>(message.peer)];
    ++entry.messages;
    entry.bytes += message.bytes;
    entry.hash_of_sizes = (entry.hash_of_sizes ^ message.bytes) * fnv_prime;
  }
  return traffic;
}

std::vector<Traffic> deliver(const Communicator& comm, const std::vector<Traffic>& outgoing) {
  if (comm.size() == 1) return outgoing;
  std::vector<Traffic> incoming(outgoing.size());
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ialltoall(outgoing.data(), sizeof(Traffic), MPI_BYTE, incoming.data(), sizeof(Traffic), MPI_BYTE, comm.native(),
                &request);
  wait_for(request, "the sizes of an exchange");
  return incoming;
}

}  // namespace

void require_matching(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
                      const std::string& label) {
  std::vector<Traffic> outgoing;
  std::vector<Traffic> expected;
  comm.fail_together([&] {
    outgoing = traffic_by_peer(comm, sends, label);
    expected = traffic_by_peer(comm, receives, label);
  });
  const std::vector<Traffic> incoming = deliver(comm, outgoing);
  comm.fail_together([&] {
    for (std::size_t peer = 0; peer < incoming.size(); ++peer) {
      const Traffic& sent = incoming[peer];
      const Traffic& wanted = expected[peer];
      if (sent == wanted) continue;
      const bool same_totals = sent.bytes == wanted.bytes && sent.messages == wanted.messages;
      throw RunError(fmt::format("{}: rank {} sends {} bytes in {} messages to rank {}, which expects {} in {}{}",
                                 label, peer, sent.bytes, sent.messages, comm.rank(), wanted.bytes, wanted.messages,
                                 same_totals ? " of other sizes" : ""));
    }
  });
}

}  // namespace millrace::detail
