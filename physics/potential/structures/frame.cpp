#include "physics/potential/structures/frame.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace millrace::potential::detail {

void Frame::refuse(const std::string& why, std::optional<int> atom) const {
  if (file.empty()) throw InputError(why);
  throw InputError(fmt::format("{}:{}: frame {}: {}", file, atom ? line + 2 + *atom : line, number, why));
}

}  // namespace millrace::potential::detail
