#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/detail/module_factory.hpp"
#include "core/driver/module.hpp"
#include "core/driver/summary.hpp"

namespace millrace {

class Schema;

struct AppInfo {
  std::string name;  ///< Of the executable, such as "millrace-heat".
  std::string description;
};

/// One thing that an app does: `APP VERB [CASE.toml] [key=value ...]`.
struct Verb {
  std::string name;
  std::string description;
  /// Declares the verb's keys. The driver adds precision, seed, summary, overwrite and the communication keys.
  std::function<void(Schema&)> describe{};
  /// Runs on every rank. Prints its results on rank 0's standard output, and throws InputError or RunError.
  std::function<void(const Context&, Summary&)> execute{};
  /// Set by module_verb() in place of `execute`.
  std::optional<detail::ModuleFactories> module{};
  /// Gives the TOML for a case file of any format, with each key on the line that set it. Runs on rank 0.
  std::function<std::string(const std::string& contents, const std::filesystem::path& file)> translate_case{};
  std::string default_precision = "single";
};

/// The whole of an app's main(): starts MPI and Kokkos, reads the settings, runs a verb and returns the exit status.
int run_program(int argc, char** argv, const AppInfo& app, const std::vector<Verb>& verbs);

}  // namespace millrace
