#include "core/comm/transport.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "core/base/host.hpp"
#include "core/error.hpp"
#include "core/exec/device_array.hpp"
#include "core/exec/stream.hpp"

namespace millrace::internal {

Route choose_route(Route wanted, const RouteFacts& facts) {
  if (wanted == Route::nccl && !facts.nccl_is_usable) {
    throw InputError("NCCL was asked for, but it needs a CUDA build with NCCL and a GPU of its own for each rank");
  }
  if (wanted == Route::direct && !facts.device_is_host && !facts.mpi_is_cuda_aware) {
    [[maybe_unused]] static const int once = std::fputs(
        "warning: this MPI does not say that it is CUDA-aware; if the run crashes, take parallel.route=direct out\n",
        stderr);
  }
  if (wanted != Route::automatic) return wanted;
  if (facts.device_is_host || facts.mpi_is_cuda_aware) return Route::direct;
  return facts.nccl_is_usable ? Route::nccl : Route::staged;
}

bool mpi_is_cuda_aware() {
  // Cray's MPICH and MVAPICH are switched by the user; Open MPI and MPICH 4 can be asked.
  if (environment("MPICH_GPU_SUPPORT_ENABLED") == "1" || environment("MV2_USE_CUDA") == "1") return true;
  auto* const query = loaded_function<int()>("MPIX_Query_cuda_support");
  return query != nullptr && query() == 1;
}

RouteFacts route_facts(const Communicator& comm) {
  if (!on_gpu) return {};
  const bool aware = comm.size() > 1 && comm.all_reduce(mpi_is_cuda_aware() ? 1 : 0, ReduceOp::min) == 1;
  return {.device_is_host = false, .mpi_is_cuda_aware = aware, .nccl_is_usable = nccl_is_usable(comm)};
}

namespace {

/// Hands device pointers to MPI, which knows no streams: so not before the producing work is done.
class DirectTransport final : public Transport {
 public:
  explicit DirectTransport(RemoteMessages messages) : messages_(std::move(messages)) {}

  void redirect(std::vector<Message> sends, std::vector<Message> receives) override {
    messages_.sends = std::move(sends);
    messages_.receives = std::move(receives);
  }

  void start(Stream& stream) override {
    // On the host the caller's next kernel would keep it from coming back here to post the messages.
    if (!on_gpu) stream.fence();
    stream.record(ready_);
    posted_ = false;
  }

  bool advance() override {
    if (!posted_ && ready_.done()) post();
    return posted_ && requests_.test();
  }

  void finish(Stream& /*stream*/) override {}

 private:
  /// Within a node, MPI's single copy pins each page that it reads, which for small pages costs more than the copy.
  void enlarge_pages() const {
    constexpr std::size_t worthwhile_bytes = std::size_t{256} << 10;
    for (const Message& out : messages_.sends) {
      if (out.bytes >= worthwhile_bytes) move_to_huge_pages(out.data, out.bytes);
    }
  }

  void post() {
    // Not at construction, when the pages may not exist yet.
    if (!on_gpu && !std::exchange(has_run_, true)) enlarge_pages();
    for (const Message& in : messages_.receives) {
      messages_.comm.receive({static_cast<std::byte*>(in.data), in.bytes}, in.peer, 0, requests_);
    }
    for (const Message& out : messages_.sends) {
      messages_.comm.send({static_cast<const std::byte*>(out.data), out.bytes}, out.peer, 0, requests_);
    }
    posted_ = true;
  }

  RemoteMessages messages_;
  Event ready_;
  Requests requests_;
  bool posted_ = false;
  bool has_run_ = false;
};

class NcclTransport final : public Transport {
 public:
  explicit NcclTransport(RemoteMessages messages)
      : messages_(std::move(messages)), nccl_(connect_nccl(messages_.comm)) {}

  void redirect(std::vector<Message> sends, std::vector<Message> receives) override {
    messages_.sends = std::move(sends);
    messages_.receives = std::move(receives);
  }

  void start(Stream& stream) override {
    stream.record(ready_);
    nccl_->exchange_stream().wait(ready_);
    nccl_->exchange(messages_.sends, messages_.receives);
    nccl_->exchange_stream().record(arrived_);
  }

  bool advance() override { return true; }

  void finish(Stream& stream) override { stream.wait(arrived_); }

 private:
  RemoteMessages messages_;
  std::shared_ptr<Nccl> nccl_;
  Event ready_;
  Event arrived_;
};

using Pinned = DeviceArray<std::byte, Buffer::pinned>;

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
std::vector<Chunk> cut_into_chunks(const std::vector<Message>& messages, std::size_t chunk_bytes, Pinned& room) {
  const std::size_t total = total_bytes(messages);
  const std::span<std::byte> pinned(room.reserve(total), total);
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
      : comm_(messages.comm), chunk_bytes_(chunk_bytes) {
    StagedTransport::redirect(messages.sends, messages.receives);
  }

  void redirect(std::vector<Message> sends, std::vector<Message> receives) override {
    outgoing_ = cut_into_chunks(sends, chunk_bytes_, outbox_);
    incoming_ = cut_into_chunks(receives, chunk_bytes_, inbox_);
    downloaded_.resize(outgoing_.size());
    receives_.resize(incoming_.size());
  }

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
  std::size_t chunk_bytes_;
  Pinned outbox_{"millrace::comm::outbox"};
  Pinned inbox_{"millrace::comm::inbox"};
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

std::unique_ptr<Transport> make_transport(RemoteMessages messages) {
  const CommSettings& settings = comm_settings();
  const Route route = choose_route(settings.route, route_facts(messages.comm));
  if (route == Route::staged) return make_staged_transport(messages, settings.chunk_bytes);
  if (route == Route::nccl) return std::make_unique<NcclTransport>(std::move(messages));
  return std::make_unique<DirectTransport>(std::move(messages));
}

std::unique_ptr<Transport> make_staged_transport(const RemoteMessages& messages, std::size_t chunk_bytes) {
  return std::make_unique<StagedTransport>(messages, chunk_bytes);
}

}  // namespace millrace::internal
