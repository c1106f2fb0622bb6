#include "core/io/detail/text_output.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/io/detail/posix_file.hpp"

namespace millrace::detail {

TextOutput::TextOutput(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code absent;
  if (path_ == "/dev/stdout") {
    file_ = fdopen(dup(STDOUT_FILENO), "w");  // Opening it anew would empty a file that it is redirected to.
  } else if (std::filesystem::is_other(path_, absent)) {
    file_ = std::fopen(path_.c_str(), "w");
  } else {
    draft_ = fmt::format("{}.{}.tmp", path_.string(), getpid());
    // Where the file system allows, the draft has no name yet, so that a killed run leaves nothing behind.
    const bool linkable = access("/proc/self/fd", X_OK) == 0;
    const int descriptor = linkable ? open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    nameless_ = descriptor >= 0;
    file_ = nameless_ ? fdopen(descriptor, "w") : std::fopen(draft_.c_str(), "w");
  }
  if (file_ == nullptr) fail();
}

TextOutput::~TextOutput() {
  if (file_ != nullptr) std::fclose(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void TextOutput::append(std::string_view text) {
  if (!text.empty() && std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void TextOutput::commit() {
  if (std::fflush(file_) != 0) fail();
  if (!draft_.empty() && fsync(fileno(file_)) != 0 && errno != EINVAL) fail();
  if (nameless_) {
    const std::string handle = fmt::format("/proc/self/fd/{}", fileno(file_));
    unlink(draft_.c_str());
    if (linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) fail();
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
  if (draft_.empty()) return;
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  draft_.clear();
  try {
    sync_folder_of(path_);
  } catch (const StorageFault& fault) {
    throw RunError(fmt::format("cannot write {}: {}", path_.string(), fault.what()));
  }
}

void TextOutput::fail() const {
  throw RunError(fmt::format("cannot write {}: {}", path_.string(), std::generic_category().message(errno)));
}

}  // namespace millrace::detail
