#pragma once

#include <filesystem>
#include <string>

namespace millrace::potential::detail::md {

/// The settings of a GPUMD run.in, whose every run, minimisation and static calculation becomes a stage. TOML stays as
/// it is. Throws InputError, with the line, for a keyword that is not supported.
std::string md_case_as_toml(const std::string& contents, const std::filesystem::path& file);

}  // namespace millrace::potential::detail::md
