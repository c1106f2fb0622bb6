#include <algorithm>
#include <span>

#include "core/comm/detail/transport.hpp"
#include "core/exec/buffer.hpp"
#include "core/exec/stream.hpp"

namespace millrace::detail {
namespace {

struct Chunk {
  int peer;
  std::byte* device;
  std::span<std::byte> pinned;
};

std::size_t total_bytes(const std::vector<Message>& messages) {
  std::size_t total = 0;
  for (const Message& message : messages) total += message.bytes;
  return total;
}

/// All first chunks, then all second ones: every peer is served early, and both ends of a pair see one order.
std::vector<Chunk> cut_into_chunks(const std::vector<Message>& messages, std::size_t chunk_bytes,
                                   const Buffer& pinned) {
  std::vector<Chunk> chunks;
  for (std::size_t offset = 0, used = 0; used < pinned.size(); offset += chunk_bytes) {
    for (const Message& message : messages) {
      if (offset >= message.bytes) continue;
      const std::size_t bytes = std::min(chunk_bytes, message.bytes - offset);
      chunks.push_back({message.peer, static_cast<std::byte*>(message.data) + offset, {pinned.data() + used, bytes}});
      used += bytes;
    }
  }
  return chunks;
}

/// Download, send and upload overlap chunk by chunk. Each chunk has pinned memory of its own, so none waits for room.
class StagedTransport final : public Transport {
 public:
  StagedTransport(const RemoteMessages& messages, std::size_t chunk_bytes)
      : comm_(messages.comm),
        outbox_(Buffer::pinned("millrace::comm::outbox", total_bytes(messages.sends))),
        inbox_(Buffer::pinned("millrace::comm::inbox", total_bytes(messages.receives))),
        outgoing_(cut_into_chunks(messages.sends, chunk_bytes, outbox_)),
        incoming_(cut_into_chunks(messages.receives, chunk_bytes, inbox_)),
        downloaded_(outgoing_.size()),
        receives_(incoming_.size()) {}

  void start(Stream& stream) override {
    stream.record(ready_);
    download_.wait(ready_);
    upload_.wait(ready_);  // earlier work may still read what is about to be received
    for (std::size_t i = 0; i < outgoing_.size(); ++i) {
      download_.copy_bytes(outgoing_[i].pinned.data(), outgoing_[i].device, outgoing_[i].pinned.size());
      download_.record(downloaded_[i]);
    }
    sent_ = received_ = 0;
    listening_ = false;
  }

  bool advance() override {
    if (!listening_ && uploaded_.done()) listen();  // the last round has left the inbox
    for (; sent_ < outgoing_.size() && downloaded_[sent_].done(); ++sent_) {
      comm_.send(outgoing_[sent_].pinned, outgoing_[sent_].peer, 0, sends_);
    }
    for (; listening_ && received_ < incoming_.size() && receives_[received_].test(); ++received_) {
      const Chunk& chunk = incoming_[received_];
      upload_.copy_bytes(chunk.device, chunk.pinned.data(), chunk.pinned.size());
    }
    return sends_.test() && sent_ == outgoing_.size() && received_ == incoming_.size();
  }

  void finish(Stream& stream) override {
    upload_.record(uploaded_);
    stream.wait(uploaded_);
  }

 private:
  void listen() {
    for (std::size_t i = 0; i < incoming_.size(); ++i) {
      comm_.receive(incoming_[i].pinned, incoming_[i].peer, 0, receives_[i]);
    }
    listening_ = true;
  }

  Communicator comm_;
  Buffer outbox_;
  Buffer inbox_;
  std::vector<Chunk> outgoing_;
  std::vector<Chunk> incoming_;
  Event ready_;
  Event uploaded_;
  std::vector<Event> downloaded_;
  // After the buffers, so that they drain before those are freed.
  Requests sends_;
  std::vector<Requests> receives_;
  Stream download_{"millrace::comm::download"};
  Stream upload_{"millrace::comm::upload"};
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  bool listening_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_staged_transport(const RemoteMessages& messages, std::size_t chunk_bytes) {
  return std::make_unique<StagedTransport>(messages, chunk_bytes);
}

}  // namespace millrace::detail
