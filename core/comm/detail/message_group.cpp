#include <algorithm>
#include <utility>
#include <vector>

#include "core/comm/detail/group.hpp"
#include "core/comm/detail/numbers.hpp"

namespace millrace::detail {
namespace {

constexpr std::string_view what = "the group of a hierarchical collective";
// Bounds the memory that folding takes, and keeps the partial result in cache.
constexpr std::size_t segment_bytes = std::size_t{1} << 20;

class MessageGroup final : public Group {
 public:
  explicit MessageGroup(Communicator members)
      : members_(std::move(members)), partial_(members_.size() > 1 ? segment_bytes : 0), incoming_(partial_.size()) {}

  void agree(const Call& call) override { detail::agree(members_, call, what); }

  void reduce(const Call& call, const std::byte* input, std::byte* output, int target,
              CollectiveStatistics& statistics) override {
    statistics.transport = "messages";
    const int folder = target == everyone ? 0 : target;
    const std::size_t bytes = call.bytes();
    if (members_.size() == 1) {
      if (output != input) std::copy_n(input, bytes, output);
      return;
    }
    for (std::size_t offset = 0; offset < bytes; offset += segment_bytes) {
      const std::span segment(input + offset, std::min(segment_bytes, bytes - offset));
      if (members_.rank() == folder) {
        fold(call, segment, output + offset);
      } else {
        members_.send(segment, folder, 0, requests_);
        requests_.wait(what);
      }
    }
    count_bytes(statistics, members_.rank() == folder ? others() * bytes : bytes);
    if (members_.rank() == folder && bytes > 0) statistics.reductions += members_.size() - 1;
    if (target == everyone) broadcast(call, output, folder, statistics);
  }

  void broadcast(const Call& call, std::byte* data, int source, CollectiveStatistics& statistics) override {
    statistics.transport = "messages";
    const std::span bytes(data, call.bytes());
    if (members_.rank() != source) members_.receive(bytes, source, 0, requests_);
    for (int member = 0; members_.rank() == source && member < members_.size(); ++member) {
      if (member != source) members_.send(bytes, member, 0, requests_);
    }
    requests_.wait(what);
    count_bytes(statistics, members_.rank() == source ? others() * bytes.size() : bytes.size());
  }

  [[nodiscard]] int steps() const override { return members_.size() - 1; }
  [[nodiscard]] bool has_window() const override { return false; }
  [[nodiscard]] std::span<std::byte> resident() const override { return {}; }

 private:
  [[nodiscard]] std::size_t others() const { return static_cast<std::size_t>(members_.size() - 1); }

  void fold(const Call& call, std::span<const std::byte> own, std::byte* output) {
    const auto operand = [&](int member, std::vector<std::byte>& room) -> const std::byte* {
      if (member == members_.rank()) return own.data();
      members_.receive({room.data(), own.size()}, member, 0, requests_);
      requests_.wait(what);
      return room.data();
    };
    const Combine combine = combiner(call.type, call.op);
    const std::byte* left = operand(0, partial_);
    for (int member = 1; member < members_.size(); ++member) {
      std::byte* result = member == members_.size() - 1 ? output : partial_.data();
      combine(result, left, operand(member, incoming_), own.size() / size_of(call.type));
      left = result;
    }
  }

  Communicator members_;
  std::vector<std::byte> partial_;
  std::vector<std::byte> incoming_;
  Requests requests_;
};

}  // namespace

std::unique_ptr<Group> make_message_group(const Communicator& members) {
  return std::make_unique<MessageGroup>(members);
}

}  // namespace millrace::detail
