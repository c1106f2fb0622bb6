#include "core/comm/detail/transport.hpp"

#include <utility>

#include "core/comm/detail/host.hpp"
#include "core/comm/detail/nccl.hpp"
#include "core/comm/detail/route.hpp"
#include "core/exec/stream.hpp"

namespace millrace::detail {
namespace {

/// Hands device pointers to MPI, which knows no streams: so not before the producing work is done.
class DirectTransport final : public Transport {
 public:
  explicit DirectTransport(RemoteMessages messages) : messages_(std::move(messages)) {}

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

}  // namespace

std::unique_ptr<Transport> make_transport(RemoteMessages messages) {
  const CommSettings& settings = comm_settings();
  const Route route = choose_route(settings.route, route_facts(messages.comm));
  if (route == Route::staged) return make_staged_transport(messages, settings.chunk_bytes);
  if (route == Route::nccl) return std::make_unique<NcclTransport>(std::move(messages));
  return std::make_unique<DirectTransport>(std::move(messages));
}

}  // namespace millrace::detail
