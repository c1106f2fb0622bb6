#pragma once

#include <filesystem>
#include <string_view>

#include "core/config/config.hpp"

namespace millrace::detail {

/// The file that `key` names for a TextOutput; empty if it names none. Throws InputError if it cannot be written, is
/// another of the verb's files, has a compressed file's extension, or holds something and `overwrite` is not set.
std::filesystem::path result_path(const Config& config, std::string_view key);

}  // namespace millrace::detail
