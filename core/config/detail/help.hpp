#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/config/schema.hpp"

namespace millrace::detail {

struct VerbHelp {
  std::string name;
  std::string description;
  Schema schema;
};

/// The whole text of --help: usage, options, and each given verb's keys with type, unit, range and default.
std::string help_text(std::string_view app, std::string_view description, const std::vector<VerbHelp>& verbs);

}  // namespace millrace::detail
