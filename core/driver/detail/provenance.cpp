#include "core/driver/detail/provenance.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <sstream>

#include "core/driver/detail/targets.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

// A file of up to 256 MiB is read whole. Of a larger one, that much is read in pieces spread evenly from end to end.
constexpr std::uintmax_t piece_bytes = 64 << 10;
constexpr std::uintmax_t most_pieces = 4096;

}  // namespace

std::string digest_of(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  if (error) return no_digest;
  std::ifstream stream(file, std::ios::binary);
  std::vector<char> piece(piece_bytes);
  uLong sum = 0;
  for (std::uintmax_t index = 0; index < most_pieces && stream; ++index) {
    const std::uintmax_t spread = (std::max(size, piece_bytes) - piece_bytes) * index / (most_pieces - 1);
    stream.seekg(static_cast<std::streamoff>(std::max(index * piece_bytes, spread)));
    const auto bytes = static_cast<uInt>(stream.read(piece.data(), std::ssize(piece)).gcount());
    sum = crc32(sum, reinterpret_cast<const Bytef*>(piece.data()), bytes);
  }
  return fmt::format("{}:{:08x}", size, sum);
}

std::vector<std::string> digests_of(const Config& config, const KeySpec& key) {
  std::vector<std::string> digests;
  if (!key.result) std::ranges::transform(paths_of(config, key), std::back_inserter(digests), digest_of);
  return digests;
}

Provenance Provenance::of(const Config& command) {
  Provenance provenance;
  for (const Config::Setting& setting : command.settings()) {
    const KeySpec& key = *command.schema().find(setting.key);
    if (setting.given && !key.operational) provenance.given.insert(key.name);
    if (auto digests = digests_of(command, key); !digests.empty()) provenance.inputs[key.name] = std::move(digests);
  }
  return provenance;
}

Provenance Provenance::parse(const std::string& text) {
  Provenance provenance;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string kind;
    std::string key;
    words >> kind >> key;
    const std::vector<std::string> rest{std::istream_iterator<std::string>(words), {}};
    if (kind == "given") provenance.given.insert(key);
    if (kind == "input") provenance.inputs[key] = rest;
  }
  return provenance;
}

std::string Provenance::text() const {
  std::string lines;
  for (const std::string& key : given) lines += fmt::format("given {}\n", key);
  for (const auto& [key, digests] : inputs) lines += fmt::format("input {} {}\n", key, fmt::join(digests, " "));
  return lines;
}

}  // namespace millrace::detail
