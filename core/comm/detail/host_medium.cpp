#include <algorithm>
#include <vector>

#include "core/comm/detail/medium.hpp"
#include "core/comm/detail/numbers.hpp"

namespace millrace::detail {
namespace {

class HostMedium final : public Medium {
 public:
  explicit HostMedium(int channels) : requests_(static_cast<std::size_t>(channels)) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    const auto memory = std::make_shared<std::vector<std::byte>>(bytes);
    return {memory, memory->data()};
  }
  void copy(std::byte* target, const std::byte* source, std::size_t bytes) override {
    std::copy_n(source, bytes, target);
  }
  void combine(const Call& call, std::byte* result, const std::byte* left, const std::byte* right,
               std::size_t bytes) override {
    combiner(call.type, call.op)(result, left, right, bytes / call.element_bytes());
  }

  void send(const Communicator& comm, std::span<const std::byte> bytes, int peer, int channel) override {
    comm.send(bytes, peer, channel, requests_[channel]);
  }
  void receive(const Communicator& comm, std::span<std::byte> bytes, int peer, int channel) override {
    comm.receive(bytes, peer, channel, requests_[channel]);
  }
  void wait(int channel, std::string_view what) override { requests_[channel].wait(what); }

  std::unique_ptr<Group> share_memory(const WindowRequest& request) override {
    std::unique_ptr<Group> group = make_window_group(request);
    if (group || request.resident_bytes == 0) return group;
    WindowRequest smaller = request;
    smaller.resident_bytes = 0;
    return make_window_group(smaller);
  }

 private:
  std::vector<Requests> requests_;
};

}  // namespace

std::unique_ptr<Medium> make_host_medium(int channels) { return std::make_unique<HostMedium>(channels); }

}  // namespace millrace::detail
