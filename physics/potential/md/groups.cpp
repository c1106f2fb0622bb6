#include "physics/potential/md/groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/words.hpp"
#include "physics/potential/structures/fields.hpp"

namespace millrace::potential::detail::md {

Groups::Groups(const Communicator& comm, const Frame& part, std::int64_t copies) {
  const std::int64_t atoms_of_copy = comm.all_reduce(std::int64_t{part.atoms()}, ReduceOp::sum);
  atoms_ = copies * atoms_of_copy;
  std::size_t first = 0;
  for (const OtherColumns::Heading& heading : part.other_columns.headings) {
    if (sizes_.empty() && same_word(heading.name, "group")) sizes_.resize(heading.width);
    if (sizes_.empty()) first += heading.width;
  }
  if (sizes_.empty()) return;
  const auto most = static_cast<double>(std::max<std::int64_t>(atoms_of_copy, 1000));
  std::vector<int> own;
  comm.fail_together([&] {
    std::vector<std::string_view> cells;
    for (int atom = 0; atom < part.atoms(); ++atom) {
      split_fields(part.other_columns.rows.at(atom), cells);
      for (const std::string_view cell : std::span(cells).subspan(first, sizes_.size())) {
        const double label = finite_number(cell).value_or(-1);
        if (label < 0 || label > most || label != std::floor(label)) {
          part.refuse(fmt::format("the group {} is no whole number from 0 to {}", internal::cite(cell), most), atom);
        }
        own.push_back(static_cast<int>(label));
      }
    }
  });
  for (const std::vector<int>& some : comm.gather(own)) labels_.insert(labels_.end(), some.begin(), some.end());
  comm.broadcast(labels_);
  for (std::size_t i = 0; i < labels_.size(); ++i) {
    std::vector<std::int64_t>& sizes = sizes_[i % sizes_.size()];
    if (labels_[i] >= std::ssize(sizes)) sizes.resize(labels_[i] + 1);
    sizes[labels_[i]] += copies;
  }
}

void Groups::require_any(const Statement& statement) const {
  if (methods() == 0) statement.refuse("this needs groups, and the structure has no column group");
}

int Groups::method_at(const Statement& statement, std::size_t index) const {
  require_any(statement);
  return static_cast<int>(statement.whole(index, "the structure's grouping method", 0, methods() - 1));
}

Selection Groups::group_at(const Statement& statement, std::optional<std::size_t> method, std::size_t group) const {
  require_any(statement);
  Selection selection{method ? method_at(statement, *method) : 0};
  const std::string what = fmt::format("a group of method {}", selection.method);
  selection.first = static_cast<int>(statement.whole(group, what, 0, count(selection.method) - 1));
  if (size(selection.method, selection.first) == 0)
    statement.refuse(fmt::format("group {} has no atom", selection.first));
  return selection;
}

}  // namespace millrace::potential::detail::md
