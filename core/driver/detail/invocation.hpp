#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "core/comm/communicator.hpp"
#include "core/config/config.hpp"
#include "core/driver/detail/module_hooks.hpp"
#include "core/driver/result_file.hpp"

namespace millrace::detail {

/// What the user asked of one job.
struct Invocation {
  std::string app;
  Communicator comm;  ///< The driver's own.
  Config config;
  std::filesystem::path case_file{};  ///< Empty if there is none.
  std::optional<std::string> restart{};
  bool profile = false;
  const char* result_key = nullptr;          ///< See IterativeModule.
  std::span<const char* const> file_keys{};  ///< See RecordingModule.
  ModuleHooks hooks{};
  Schema schema{};  ///< The verb's keys, without the tables that the user has named.
  // These are rank 0's.
  ResultFile summary{};
  ResultFile trace{};

  [[nodiscard]] bool iterates() const { return result_key != nullptr; }
  [[nodiscard]] bool is_root() const { return comm.rank() == 0; }
  [[nodiscard]] bool restarts_automatically() const { return restart == "auto"; }
};

}  // namespace millrace::detail
