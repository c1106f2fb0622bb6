#pragma once

#include <memory>
#include <span>

#include "core/driver/module.hpp"

namespace millrace {
class Schema;
class State;
}  // namespace millrace

namespace millrace::detail {

struct ModuleHooks;

/// The static interface of a module at one precision, without its type.
struct ModuleFactory {
  ModuleHooks (*hooks)() = nullptr;
  void (*resolve)(Config&, const Communicator&) = nullptr;
  double (*memory_needed)(const Config&, const Communicator&) = nullptr;
  std::unique_ptr<Module> (*create)(const Context&, State&) = nullptr;
};

struct ModuleFactories {
  ModuleFactory single_precision;
  ModuleFactory double_precision;
  const char* result_key = nullptr;          ///< Of an IterativeModule, and of no other.
  std::span<const char* const> file_keys{};  ///< Of a RecordingModule, and of no other.
};

template <class M>
ModuleFactory factory_of() {
  ModuleFactory factory;
  if constexpr (requires { &M::resolve; }) {
    factory.resolve = &M::resolve;
  }
  if constexpr (requires { &M::memory_needed; }) {
    factory.memory_needed = &M::memory_needed;
  }
  if constexpr (requires { &M::driver_hooks; }) {
    factory.hooks = &M::driver_hooks;
  }
  factory.create = [](const Context& context, State& state) -> std::unique_ptr<Module> {
    return std::make_unique<M>(context, state);
  };
  return factory;
}

}  // namespace millrace::detail
