#pragma once

#include <filesystem>
#include <string_view>

#include "core/config/config.hpp"
#include "core/driver/detail/claims.hpp"

namespace millrace::detail {

/// The file that `key` names, which other runs now keep away from; empty if it names none. Throws InputError if it
/// cannot be written, is another of the verb's files, or holds something and `overwrite` is not set.
std::filesystem::path claim_result(const Config& config, std::string_view key, Claims& claims);

/// The same for a TextOutput, which may be standard output but is never compressed.
std::filesystem::path claim_text_output(const Config& config, std::string_view key, Claims& claims);

}  // namespace millrace::detail
