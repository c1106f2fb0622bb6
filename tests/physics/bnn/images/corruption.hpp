#pragma once

#include <random>
#include <string>

namespace millrace::test {

/// Changes, drops or repeats a few bytes.
inline std::string corrupted(std::string bytes, std::mt19937& random) {
  for (unsigned edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random() % bytes.size();
    const unsigned kind = random() % 8;
    if (kind == 0) bytes.erase(at, 1 + random() % 8);
    if (kind == 1) bytes.insert(at, bytes.substr(at, 1 + random() % 8));
    if (kind > 1) bytes[at] = static_cast<char>(kind == 2 ? 0xFF : random());
  }
  return bytes;
}

}  // namespace millrace::test
