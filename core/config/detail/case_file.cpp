#include "core/config/detail/case_file.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "core/error.hpp"

namespace millrace::detail {

std::string read_case_file(const std::filesystem::path& file) {
  const auto refusal = [&](std::string_view why) { return InputError(fmt::format("{}: {}", file.string(), why)); };
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) throw refusal("this is a directory, not a case file");
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw refusal("cannot open the case file: " + std::generic_category().message(errno));

  // Reading, rather than asking for the size, also serves pipes.
  std::string bytes(max_case_file_bytes + 1, '\0');
  stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (stream.bad()) throw refusal("cannot read the case file");
  bytes.resize(static_cast<std::size_t>(stream.gcount()));

  if (bytes.starts_with("\x89HDF") || bytes.starts_with("CDF\x01") || bytes.starts_with("CDF\x02")) {
    throw refusal(
        "this is a netCDF or HDF5 file, not a TOML case file; name a data file with key=FILE, and a checkpoint with "
        "--restart FILE");
  }
  if (bytes.size() > max_case_file_bytes) {
    throw refusal(fmt::format("too large for a case file; the limit is {} MiB", max_case_file_bytes >> 20U));
  }
  return bytes;
}

}  // namespace millrace::detail
