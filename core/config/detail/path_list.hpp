#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"
#include "core/config/detail/toml_reader.hpp"

namespace millrace::detail {

/// Declares a key that takes one path or a list of them, each read as Schema::path reads it. It has no default.
Key declare_path_list(Schema& schema, std::string name, std::string doc);
/// Always absolute.
std::vector<std::filesystem::path> path_list(const Config& config, std::string_view key);

// Such a key is held as one text in which a zero byte, which no path has, ends each path.

bool is_path_list(const KeySpec& key);
std::vector<std::string> unpack_paths(std::string_view packed);
/// The paths as they were written. A shell removes the quotes of ["a","b"], which leaves the single word [a,b].
std::vector<std::string> listed_paths(const Words& words);

}  // namespace millrace::detail
