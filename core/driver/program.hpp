#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/driver/module.hpp"

namespace millrace {
namespace internal {

struct OutputFile;

/// The static members of a module, without its type. Those from `file_keys` on are for Millrace's own modules.
struct ModuleType {
  void (*resolve)(Config&, const Communicator&) = nullptr;
  double (*memory_needed)(const Config&, const Communicator&) = nullptr;
  std::unique_ptr<Module> (*create)(const Context&, State&) = nullptr;
  const char* result_key = nullptr;  ///< Of an IterativeModule, and of no other.
  bool adapts = false;               ///< It is an AdaptiveModule.

  /// In place of result_key, the keys of files in the module's own formats that grow while it runs. The driver checks
  /// and claims them, and puts checkpoints beside the first that is set; whether one may be replaced is for the module
  /// to decide. Such a module has a clock of its own, and declares checkpoint.every.
  std::span<const char* const> file_keys{};
  /// The netCDF files that it records besides the chosen output. The keys may not have been resolved yet.
  std::vector<OutputFile> (*further_outputs)(const Config&) = nullptr;
  /// Whether a key's default is part of settings_hash(). That of a key which came after the first release must not be,
  /// or --restart auto would miss the checkpoints of earlier releases.
  bool (*hashes_default)(std::string_view key) = nullptr;
  /// Why no restart can make this change, and what to do instead. Empty if one can.
  std::string (*restart_obstacle)(const Config::Change&) = nullptr;
  /// What to do instead, if a checkpoint lacks a field or has it in another shape.
  std::string (*restart_advice)() = nullptr;
};

template <class M>
ModuleType type_of() {
  ModuleType type;
  type.create = [](const Context& context, State& state) -> std::unique_ptr<Module> {
    return std::make_unique<M>(context, state);
  };
  type.adapts = std::derived_from<M, AdaptiveModule>;
  if constexpr (requires { &M::resolve; }) type.resolve = &M::resolve;
  if constexpr (requires { &M::memory_needed; }) type.memory_needed = &M::memory_needed;
  if constexpr (requires { M::file_keys; }) {
    type.file_keys = M::file_keys;
    type.result_key = M::file_keys.front();
  } else if constexpr (std::derived_from<M, IterativeModule>) {
    type.result_key = M::result_key;
  }
  if constexpr (requires { &M::further_outputs; }) type.further_outputs = &M::further_outputs;
  if constexpr (requires { &M::hashes_default; }) type.hashes_default = &M::hashes_default;
  if constexpr (requires { &M::restart_obstacle; }) type.restart_obstacle = &M::restart_obstacle;
  if constexpr (requires { &M::restart_advice; }) type.restart_advice = &M::restart_advice;
  return type;
}

}  // namespace internal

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
  /// Set by module_verb() in place of `execute`: the module in single and in double precision.
  std::vector<internal::ModuleType> module{};
  /// Gives the TOML for a case file of any format, with each key on the line that set it, or followed by
  /// `  # from line N`. Runs on rank 0.
  std::function<std::string(const std::string& contents, const std::filesystem::path& file)> translate_case{};
  std::string default_precision = "single";
};

/// The whole of an app's main(): starts MPI and Kokkos, reads the settings, runs a verb and returns the exit status.
int run_program(int argc, char** argv, const AppInfo& app, const std::vector<Verb>& verbs);

/// A verb that steps the module `M` (see Module), with output, checkpoints, signals and progress from the driver.
template <template <class> class M>
Verb module_verb(std::string name, std::string description) {
  return {std::move(name),
          std::move(description),
          &M<double>::describe,
          {},
          {internal::type_of<M<float>>(), internal::type_of<M<double>>()}};
}

/// The whole of main() for an app whose only verb, `run`, steps the module `M`.
template <template <class> class M>
int run(int argc, char** argv, const AppInfo& app) {
  return run_program(argc, argv, app, {module_verb<M>("run", "Start or continue a simulation")});
}

}  // namespace millrace
