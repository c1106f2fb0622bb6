#include "core/comm/exchange.hpp"

#include <fmt/format.h>

#include <cstdint>

#include "core/comm/channel.hpp"
#include "core/comm/transport.hpp"
#include "core/comm/waiting.hpp"
#include "core/error.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/region.hpp"
#include "core/exec/stream.hpp"

namespace millrace::internal {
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

/// Collective: throws a RunError on all ranks unless each expects from each peer just the sizes that the peer sends.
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

/// All exchanges between start and finish. Waiting for one moves the others on, so they may finish in any order.
std::vector<Transport*>& in_flight() {
  static std::vector<Transport*> transports;
  return transports;
}

enum class Peers : std::uint8_t { self, others };

std::vector<Message> select(std::vector<Message> messages, Peers peers, int rank) {
  std::erase_if(messages, [&](const Message& message) {
    return message.bytes == 0 || (message.peer == rank) != (peers == Peers::self);
  });
  return messages;
}

StridedArray as_array(const Message& message) {
  return {.data = static_cast<std::byte*>(message.data), .element_bytes = message.bytes};
}

}  // namespace

Channel::Channel(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
                 const std::string& label)
    : what_("the exchange \"" + label + "\""), rank_(comm.rank()) {
  require_matching(comm, sends, receives, label);
  if (comm.size() > 1) {
    transport_ = make_transport({comm.duplicate(), {}, {}});
    in_flight().reserve(in_flight().capacity() + 1);
  }
  redirect(sends, receives);
}

Channel::~Channel() {
  if (started_) std::erase(in_flight(), transport_.get());
}

void Channel::redirect(const std::vector<Message>& sends, const std::vector<Message>& receives) {
  if (started_) throw RunError(what_ + " was changed before it had finished");
  own_sends_ = select(sends, Peers::self, rank_);
  own_receives_ = select(receives, Peers::self, rank_);
  sent_bytes_ = 0;
  for (const Message& message : select(sends, Peers::others, rank_)) sent_bytes_ += message.bytes;
  if (transport_) transport_->redirect(select(sends, Peers::others, rank_), select(receives, Peers::others, rank_));
}

void Channel::start(Stream& stream) {
  if (transport_) stream.on_host([this, on = &stream] { start_now(*on); });
  for (std::size_t i = 0; i < own_sends_.size(); ++i) {
    const Message& from = own_sends_[i];
    const Message& to = own_receives_[i];
    if (from.data != to.data) copy_strided(stream, as_array(to), as_array(from));
  }
}

void Channel::finish(Stream& stream) {
  if (transport_) stream.on_host([this, on = &stream] { finish_now(*on); });
}

void Channel::start_now(Stream& stream) {
  if (started_) throw RunError(what_ + " was started again before it had finished");
  const Region region("millrace::comm::start", Work::communication());
  transport_->start(stream);
  started_ = true;
  in_flight().push_back(transport_.get());
  static_cast<void>(advance_all());
}

void Channel::finish_now(Stream& stream) {
  if (!started_) throw RunError(what_ + " was finished without having been started");
  const Region region("millrace::comm::wait", Work::communication(sent_bytes_));
  wait_until(what_, [this] { return advance_all(); });
  std::erase(in_flight(), transport_.get());
  started_ = false;
  transport_->finish(stream);
}

bool Channel::advance_all() const {
  for (Transport* other : in_flight()) {
    if (other != transport_.get()) other->advance();
  }
  return transport_->advance();
}

}  // namespace millrace::internal

namespace millrace {

struct Exchange::Impl : internal::Channel {
  using Channel::Channel;
};

Exchange::Exchange(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
                   const std::string& label)
    : impl_(std::make_unique<Impl>(comm, sends, receives, label)) {}
Exchange::Exchange(Exchange&&) noexcept = default;
Exchange& Exchange::operator=(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

void Exchange::start(Stream& stream) { impl_->start(stream); }
void Exchange::finish(Stream& stream) { impl_->finish(stream); }

}  // namespace millrace

namespace millrace::internal {
namespace {

struct Copy {
  StridedArray target;
  StridedArray source;
};

enum class Direction : std::uint8_t { pack, unpack };

/// The messages for the blocks of other ranks, and the copies between those and the blocks that are not contiguous.
struct Packing {
  Packing(const std::vector<Block>& blocks, int own_rank, Direction direction) {
    const auto room_for = [&](const Block& block) {
      constexpr std::size_t alignment = 64;
      if (block.peer == own_rank || block.array.is_packed()) return std::size_t{0};
      return (block.array.bytes() + alignment - 1) / alignment * alignment;
    };
    std::size_t total = 0;
    for (const Block& block : blocks) total += room_for(block);
    buffer = Buffer::device("millrace::comm::packed", total);

    std::byte* place = buffer.data();
    for (const Block& block : blocks) {
      if (block.peer == own_rank) continue;
      const std::size_t room = room_for(block);
      messages.push_back({block.peer, room > 0 ? place : block.array.data, block.array.bytes()});
      if (room == 0) continue;
      const StridedArray packed = block.array.packed_at(place);
      copies.push_back(direction == Direction::pack ? Copy{packed, block.array} : Copy{block.array, packed});
      place += room;
    }
  }

  Buffer buffer;
  std::vector<Message> messages;
  std::vector<Copy> copies;
};

/// A rank's blocks for itself pair up in order, and need no buffer.
std::vector<Copy> local_copies(const BlockPlan& plan, int own_rank) {
  std::vector<Copy> copies;
  for (const Block& block : plan.sends) {
    if (block.peer == own_rank) copies.push_back({{}, block.array});
  }
  std::size_t next = 0;
  for (const Block& block : plan.receives) {
    if (block.peer == own_rank) copies.at(next++).target = block.array;
  }
  return copies;
}

void run(Stream& stream, const std::vector<Copy>& copies) {
  for (const Copy& copy : copies) copy_strided(stream, copy.target, copy.source);
}

}  // namespace

struct BlockExchange::Impl {
  Impl(const Communicator& comm, const BlockPlan& plan, const std::string& label)
      : outgoing(plan.sends, comm.rank(), Direction::pack),
        incoming(plan.receives, comm.rank(), Direction::unpack),
        local(local_copies(plan, comm.rank())),
        exchange(comm, outgoing.messages, incoming.messages, label) {}

  Packing outgoing;
  Packing incoming;
  std::vector<Copy> local;
  Exchange exchange;
};

BlockExchange::BlockExchange(const Communicator& comm, const BlockPlan& plan, const std::string& label)
    : impl_(std::make_unique<Impl>(comm, plan, label)) {}
BlockExchange::BlockExchange(BlockExchange&&) noexcept = default;
BlockExchange& BlockExchange::operator=(BlockExchange&&) noexcept = default;
BlockExchange::~BlockExchange() = default;

void BlockExchange::start(Stream& stream) {
  run(stream, impl_->outgoing.copies);
  impl_->exchange.start(stream);
  run(stream, impl_->local);
}

void BlockExchange::finish(Stream& stream) {
  impl_->exchange.finish(stream);
  run(stream, impl_->incoming.copies);
}

}  // namespace millrace::internal
