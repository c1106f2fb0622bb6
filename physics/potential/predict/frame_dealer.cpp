#include "physics/potential/predict/frame_dealer.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace millrace::potential::detail {
namespace {

/// The atoms, number and line of a frame, and the length of its text.
using Header = std::array<std::int64_t, 4>;

std::string packed(const std::vector<FrameText>& hand) {
  std::string bytes;
  for (const FrameText& frame : hand) {
    const Header header{frame.atoms, frame.number, frame.line, static_cast<std::int64_t>(frame.lines.size())};
    bytes.append(reinterpret_cast<const char*>(header.data()), sizeof header).append(frame.lines);
  }
  return bytes;
}

std::vector<FrameText> unpacked(const std::string& bytes) {
  std::vector<FrameText> hand;
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(Header) + hand.back().lines.size()) {
    Header header{};
    std::memcpy(header.data(), &bytes[at], sizeof header);
    hand.push_back({bytes.substr(at + sizeof header, header[3]), header[0], header[1], header[2]});
  }
  return hand;
}

}  // namespace

FrameDealer::FrameDealer(Communicator comm, const std::filesystem::path& path, std::int64_t atoms_per_hand)
    : comm_(std::move(comm)), atoms_per_hand_(atoms_per_hand) {
  comm_.on_root([&] { reader_.emplace(path); }, "rank 0 to open the structures");
}

std::vector<FrameText> FrameDealer::read_hand() {
  std::vector<FrameText> hand;
  for (std::int64_t atoms = 0; reader_ && atoms < atoms_per_hand_;) {
    if (std::optional<FrameText> frame = reader_->next()) {
      atoms += frame->atoms;
      hand.push_back(std::move(*frame));
    } else {
      reader_.reset();
    }
  }
  return hand;
}

std::optional<std::vector<FrameText>> FrameDealer::deal() {
  std::vector<FrameText> hand;
  std::vector<std::string> messages(comm_.size());
  std::vector<std::size_t> sizes;  // Empty at the end of the file.
  comm_.on_root(
      [&] {
        hand = read_hand();
        if (!hand.empty()) sizes.resize(comm_.size());
        for (std::size_t rank = 1; rank < sizes.size(); ++rank) {
          messages[rank] = packed(read_hand());
          sizes[rank] = messages[rank].size();
        }
      },
      "rank 0 to read structures");
  comm_.broadcast(sizes);
  if (sizes.empty()) return std::nullopt;

  std::string& mine = messages[comm_.rank()];
  mine.resize(sizes[comm_.rank()]);
  Requests requests;
  if (!mine.empty()) comm_.receive(std::as_writable_bytes(std::span(mine)), 0, 0, requests);
  for (int rank = 1; comm_.rank() == 0 && rank < comm_.size(); ++rank) {
    if (sizes[rank] > 0) comm_.send(std::as_bytes(std::span(messages[rank])), rank, 0, requests);
  }
  requests.wait("structures");
  if (comm_.rank() > 0) hand = unpacked(mine);
  return hand;
}

}  // namespace millrace::potential::detail
