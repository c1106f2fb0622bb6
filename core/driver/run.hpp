#pragma once

#include <concepts>
#include <string>
#include <utility>

#include "core/driver/detail/recording_module.hpp"
#include "core/driver/module.hpp"
#include "core/driver/program.hpp"

namespace millrace {

/// A verb that steps the module `M` (see Module), with output, checkpoints, signals and progress from the driver.
template <template <class> class M>
Verb module_verb(std::string name, std::string description) {
  Verb verb;
  verb.name = std::move(name);
  verb.description = std::move(description);
  verb.describe = &M<double>::describe;
  verb.module = detail::ModuleFactories{detail::factory_of<M<float>>(), detail::factory_of<M<double>>()};
  if constexpr (std::derived_from<M<double>, detail::RecordingModule>) {
    verb.module->file_keys = M<double>::file_keys;
    verb.module->result_key = M<double>::file_keys.front();
  } else if constexpr (std::derived_from<M<double>, IterativeModule>) {
    verb.module->result_key = M<double>::result_key;
  }
  return verb;
}

/// The whole of main() for an app whose only verb, `run`, steps the module `M`.
template <template <class> class M>
int run(int argc, char** argv, const AppInfo& app) {
  return run_program(argc, argv, app, {module_verb<M>("run", "Start or continue a simulation")});
}

}  // namespace millrace
