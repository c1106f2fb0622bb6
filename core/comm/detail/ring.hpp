#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/comm/detail/medium.hpp"

namespace millrace::detail {

/// The upper level of the hierarchy: one rank of each group, in a ring. Only those ranks call it.
class Ring {
 public:
  /// `leaders` are ranks of `comm` in ring order, and `position` is the place of this rank's group.
  Ring(Communicator comm, Medium& medium, std::vector<int> leaders, int position, int channels);

  [[nodiscard]] int size() const { return static_cast<int>(leaders_.size()); }
  /// Lets a call's root stand in for the leader of its group. Returns the rank that it replaces.
  int replace_leader(int position, int rank);

  /// Afterwards the leader at position p holds the finished chunk p + 1 of each channel.
  void reduce_scatter(const Call& call, std::byte* data, CollectiveStatistics& statistics);
  void all_gather(const Call& call, std::byte* data, CollectiveStatistics& statistics);
  void gather(const Call& call, std::byte* data, int target, CollectiveStatistics& statistics);
  /// Down a binomial tree.
  void broadcast(const Call& call, std::byte* data, int source, CollectiveStatistics& statistics);

 private:
  [[nodiscard]] int wrap(int position) const { return (position % size() + size()) % size(); }
  [[nodiscard]] int channels_for(const Call& call) const;
  [[nodiscard]] std::span<std::byte> chunk(const Call& call, std::byte* data, int channel, int index) const;
  void send(std::span<const std::byte> bytes, int position, int channel, CollectiveStatistics& statistics);
  void receive(std::span<std::byte> bytes, int position, int channel, CollectiveStatistics& statistics);
  void wait(int channel);
  template <class Post, class Consume>
  void circulate(const Call& call, const Post& post, const Consume& consume);

  Communicator comm_;
  Medium& medium_;
  std::vector<int> leaders_;
  int position_;
  std::vector<Room> incoming_;  // per channel
};

}  // namespace millrace::detail
