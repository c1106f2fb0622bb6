#pragma once

#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/module_factory.hpp"

namespace millrace::detail {

/// Collective. Starts or continues a module's run, and returns the exit status.
int simulate(Invocation& call, const ModuleFactories& factories);

}  // namespace millrace::detail
