#include "core/driver/detail/targets.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "core/error.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

/// Empty if a file can be put there.
std::string obstacle(const fs::path& path) {
  const fs::file_status status = status_of(path);
  if (fs::is_directory(status)) return "it is a folder";
  if (fs::exists(status) && !fs::is_regular_file(status)) return "it is not a regular file";
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) return last_error();
  if (!fs::is_directory(status_of(path.parent_path()))) return "its folder does not exist";
  // Only trying tells of quotas, read-only mounts and names that leave no room for a suffix.
  std::string probe = path.string() + ".probe-XXXXXX";
  const int descriptor = mkstemp(probe.data());
  if (descriptor < 0) return "no file can be created in its folder: " + last_error();
  close(descriptor);
  unlink(probe.c_str());
  return {};
}

bool write_whole(const fs::path& path, std::string_view text, bool sync) {
  std::FILE* file = std::fopen(path.c_str(), "w");  // NOLINT(cppcoreguidelines-owning-memory)
  if (file == nullptr) return false;
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size() && std::fflush(file) == 0;
  const bool synced = written && (!sync || fsync(fileno(file)) == 0 || errno == EINVAL);
  return std::fclose(file) == 0 && synced;  // NOLINT(cppcoreguidelines-owning-memory)
}

}  // namespace

bool is_present(const fs::path& path) { return fs::exists(status_of(path)); }

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path found = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : found;
}

fs::path file_setting(const Config& config, std::string_view key) {
  return config.schema().find(key) != nullptr && config.has(key) ? resolved(config.path(key)) : fs::path();
}

bool same_file(const fs::path& first, const fs::path& second) {
  if (first.empty() || second.empty()) return false;
  std::error_code ignored;
  const fs::path one = resolved(first);
  const fs::path other = resolved(second);
  return one == other ||
         (one.filename() == other.filename() && fs::equivalent(one.parent_path(), other.parent_path(), ignored));
}

std::vector<NamedFile> files_of_verb(const Config& config) {
  std::vector<NamedFile> files;
  for (const KeySpec& key : config.schema().keys()) {
    const bool of_driver = key.name == "summary" || key.name == "output.file" || key.name == "checkpoint.file";
    if (key.type == KeyType::path && !of_driver) files.push_back({key.name, file_setting(config, key.name)});
    if (key.type != KeyType::paths || !config.has(key.name)) continue;
    for (const fs::path& path : config.paths(key.name)) files.push_back({key.name, path});
  }
  return files;
}

void require_distinct(const std::vector<NamedFile>& targets, const std::vector<NamedFile>& others) {
  std::vector<NamedFile> taken = others;
  for (const NamedFile& target : targets) {
    for (const NamedFile& other : taken) {
      if (!same_file(target.path, other.path)) continue;
      throw InputError(fmt::format("{}: {} and {} are the same file; give each a file of its own", target.path.string(),
                                   target.role, other.role));
    }
    taken.push_back(target);
  }
}

void require_writable(const NamedFile& target) {
  const std::string why = obstacle(target.path);
  if (!why.empty()) throw InputError(fmt::format("cannot write {} ({}): {}", target.path.string(), target.role, why));
}

bool is_stream(const fs::path& path) { return fs::is_other(status_of(path)); }

void write_text_file(const fs::path& path, std::string_view text) {
  const bool in_place = is_stream(path);
  const fs::path draft = in_place ? path : fs::path(fmt::format("{}.{}.tmp", path.string(), getpid()));
  if (!write_whole(draft, text, !in_place)) {
    const std::string why = last_error();
    if (!in_place) unlink(draft.c_str());
    throw RunError(fmt::format("cannot write {}: {}", path.string(), why));
  }
  if (!in_place) move_file(draft, path);
}

void move_file(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) {
    throw RunError(fmt::format("cannot rename {} to {}: {}", from.string(), to.string(), last_error()));
  }
  const int folder = open(to.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);  // NOLINT(*-vararg)
  if (folder < 0) return;
  fsync(folder);  // Some file systems cannot sync a folder.
  close(folder);
}

}  // namespace millrace::detail
