#include "core/comm/exchange.hpp"

#include <utility>

#include "core/comm/detail/matching.hpp"
#include "core/comm/detail/transport.hpp"
#include "core/comm/detail/waiting.hpp"
#include "core/error.hpp"
#include "core/exec/detail/strided_array.hpp"
#include "core/exec/stream.hpp"
#include "core/profile/profile.hpp"

namespace millrace {
namespace {

/// All exchanges between start and finish. Waiting for one moves the others on, so they may finish in any order.
std::vector<detail::Transport*>& in_flight() {
  static std::vector<detail::Transport*> transports;
  return transports;
}

enum class Peers : std::uint8_t { self, others };

std::vector<Message> select(std::vector<Message> messages, Peers peers, int rank) {
  std::erase_if(messages, [&](const Message& message) {
    return message.bytes == 0 || (message.peer == rank) != (peers == Peers::self);
  });
  return messages;
}

detail::StridedArray as_array(const Message& message) {
  return {.data = static_cast<std::byte*>(message.data), .element_bytes = message.bytes};
}

}  // namespace

struct Exchange::Impl {
  Impl(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
       const std::string& label)
      : what("the exchange \"" + label + "\""),
        own_sends(select(sends, Peers::self, comm.rank())),
        own_receives(select(receives, Peers::self, comm.rank())) {
    detail::require_matching(comm, sends, receives, label);
    if (comm.size() == 1) return;
    for (const Message& message : select(sends, Peers::others, comm.rank())) sent_bytes += message.bytes;
    transport = detail::make_transport(
        {comm.duplicate(), select(sends, Peers::others, comm.rank()), select(receives, Peers::others, comm.rank())});
    in_flight().reserve(in_flight().capacity() + 1);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (started) std::erase(in_flight(), transport.get());
  }

  void start(Stream& stream) {
    if (started) throw RunError(what + " was started again before it had finished");
    const Region region("millrace::comm::start", Work::communication());
    transport->start(stream);
    started = true;
    in_flight().push_back(transport.get());
    advance_all();
  }

  void finish(Stream& stream) {
    if (!started) throw RunError(what + " was finished without having been started");
    const Region region("millrace::comm::wait", Work::communication(sent_bytes));
    detail::wait_until(what, [this] { return advance_all(); });
    std::erase(in_flight(), transport.get());
    started = false;
    transport->finish(stream);
  }

  /// Returns whether this exchange is done.
  bool advance_all() const {
    for (detail::Transport* other : in_flight()) {
      if (other != transport.get()) other->advance();
    }
    return transport->advance();
  }

  std::string what;
  std::vector<Message> own_sends;
  std::vector<Message> own_receives;
  std::unique_ptr<detail::Transport> transport;  // none on one rank, where a step then stays one graph
  std::size_t sent_bytes = 0;
  bool started = false;
};

Exchange::Exchange(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
                   const std::string& label)
    : impl_(std::make_unique<Impl>(comm, sends, receives, label)) {}
Exchange::Exchange(Exchange&&) noexcept = default;
Exchange& Exchange::operator=(Exchange&&) noexcept = default;
Exchange::~Exchange() = default;

void Exchange::start(Stream& stream) {
  if (impl_->transport) stream.on_host([impl = impl_.get(), on = &stream] { impl->start(*on); });
  for (std::size_t i = 0; i < impl_->own_sends.size(); ++i) {
    const Message& from = impl_->own_sends[i];
    const Message& to = impl_->own_receives[i];
    if (from.data != to.data) detail::copy_strided(stream, as_array(to), as_array(from));
  }
}

void Exchange::finish(Stream& stream) {
  if (impl_->transport) stream.on_host([impl = impl_.get(), on = &stream] { impl->finish(*on); });
}

}  // namespace millrace
