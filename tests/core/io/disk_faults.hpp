#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>

namespace millrace::test {

/// Counts this program's writes, syncs, truncations, links and removals while `action` runs.
int count_disk_calls(const std::function<void()>& action);

/// Runs `action` in a child that gets SIGKILL at the given one of those calls, counted from 0: before the call, or,
/// if it is a write, after `torn` (0 to 1) of its bytes. Returns whether the child died so.
bool killed_at_disk_call(int call, double torn, const std::function<void()>& action);

/// Runs `action` while that call fails with `error`.
void failing_disk_call(int call, int error, const std::function<void()>& action);

/// Runs `action` while no file may grow beyond `bytes`.
void with_file_size_limit(std::uint64_t bytes, const std::function<void()>& action);

std::string contents_of(const std::filesystem::path& path);
void save(const std::filesystem::path& path, const std::string& contents);
std::set<std::string> names_in(const std::filesystem::path& folder);

/// The message of the Error that `action` throws, or "nothing was thrown".
template <class Error, class Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace millrace::test
