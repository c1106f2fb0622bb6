#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/comm/exchange.hpp"

namespace millrace::internal {

class Transport;

/// An Exchange whose messages may change. A recorded Graph holds its address.
class Channel {
 public:
  Channel(const Communicator& comm, const std::vector<Message>& sends, const std::vector<Message>& receives,
          const std::string& label);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// Keeps the communicator, the route and its buffers. It sends nothing, so the caller must know that the ranks'
  /// messages match. The stream of the last exchange must be idle.
  void redirect(const std::vector<Message>& sends, const std::vector<Message>& receives);

  void start(Stream& stream);
  void finish(Stream& stream);

 private:
  void start_now(Stream& stream);
  void finish_now(Stream& stream);
  /// Returns whether this exchange is done.
  [[nodiscard]] bool advance_all() const;

  std::string what_;
  int rank_;
  std::vector<Message> own_sends_;
  std::vector<Message> own_receives_;
  std::unique_ptr<Transport> transport_;  // none on one rank, where a step then stays one graph
  std::size_t sent_bytes_ = 0;
  bool started_ = false;
};

}  // namespace millrace::internal
