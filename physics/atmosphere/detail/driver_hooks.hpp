#pragma once

#include "core/driver/detail/module_hooks.hpp"

namespace millrace::atmosphere::detail {

millrace::detail::ModuleHooks driver_hooks();

}  // namespace millrace::atmosphere::detail
