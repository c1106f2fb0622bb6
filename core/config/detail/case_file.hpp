#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace millrace::detail {

inline constexpr std::size_t max_case_file_bytes = std::size_t{1} << 20;

/// The file's bytes, for Config::read_case. Throws InputError if it cannot be read or is too large.
std::string read_case_file(const std::filesystem::path& file);

}  // namespace millrace::detail
