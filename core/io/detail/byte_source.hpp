#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace millrace::detail {

/// Bytes that arrive piece by piece. Every failure is a StorageFault.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// Appends at least one byte, or returns false at the end.
  virtual bool append_to(std::string& bytes) = 0;
};

/// A file or pipe, undoing gzip and xz.
std::unique_ptr<ByteSource> open_bytes(const std::filesystem::path& path);

/// The same as UTF-8, as a TextDecoder gives it.
std::unique_ptr<ByteSource> open_text(const std::filesystem::path& path, const std::string& encoding);

}  // namespace millrace::detail
