#pragma once

#include "core/driver/detail/module_hooks.hpp"

namespace millrace::atmosphere::detail {

inline constexpr const char* new_run_advice =
    "start a new run from the checkpoint instead, with initial.state=file initial.file=CHECKPOINT and no --restart";

millrace::detail::ModuleHooks driver_hooks();

}  // namespace millrace::atmosphere::detail
