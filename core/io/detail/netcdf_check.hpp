#pragma once

#include <filesystem>

namespace millrace::detail {

/// Returns the canonical path of a local, regular file that begins like netCDF and is as long as its header promises.
/// Otherwise throws an InputError that says what the file is. netCDF-C reads zeros beyond the end of a classic file.
std::filesystem::path check_netcdf_file(const std::filesystem::path& path);

}  // namespace millrace::detail
