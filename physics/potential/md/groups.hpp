#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "physics/potential/structures/deck.hpp"
#include "physics/potential/structures/frame.hpp"

namespace millrace::potential::detail::md {

/// All atoms as one group, one group of a method, or each of its groups from `first` on.
struct Selection {
  int method = -1;
  int first = 0, count = 1;
};

/// The column `group` of the structure. Each of its numbers is a method that puts every atom in one group.
class Groups {
 public:
  Groups() = default;
  /// Collective. Takes this rank's part of the structure, of which there are so many copies.
  Groups(const Communicator& comm, const Frame& part, std::int64_t copies);

  [[nodiscard]] int methods() const { return static_cast<int>(sizes_.size()); }
  [[nodiscard]] int count(int method) const { return method < 0 ? 1 : static_cast<int>(sizes_.at(method).size()); }
  [[nodiscard]] std::int64_t size(int method, int group) const {
    return method < 0 ? atoms_ : sizes_.at(method).at(group);
  }
  [[nodiscard]] int label(std::int64_t id, int method) const {
    return method < 0 ? 0 : labels_[id * methods() % std::ssize(labels_) + method];
  }
  /// Among the selection's groups; negative if the atom is in none.
  [[nodiscard]] int place(std::int64_t id, const Selection& selection) const {
    const int place = label(id, selection.method) - selection.first;
    return place < selection.count ? place : -1;
  }

  // These read a statement's value, and refuse what the structure lacks.
  [[nodiscard]] int method_at(const Statement& statement, std::size_t index) const;
  /// Without an index of the method it is 0.
  [[nodiscard]] Selection group_at(const Statement& statement, std::optional<std::size_t> method,
                                   std::size_t group) const;
  void require_any(const Statement& statement) const;

 private:
  std::int64_t atoms_ = 0;
  std::vector<int> labels_;  // [atom of a copy][method]
  std::vector<std::vector<std::int64_t>> sizes_;
};

}  // namespace millrace::potential::detail::md
