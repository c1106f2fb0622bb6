#pragma once

#include <string>

namespace millrace::detail {

/// Whether the caller is the thread that made the Runtime.
bool on_runtime_thread();

/// `text` in a string that the calling thread reuses, since Kokkos takes labels as std::string.
const std::string& reused_string(const char* text);

/// Regions for Kokkos Tools.
void push_tools_region(const char* label);
void pop_tools_region();

/// Makes every Graph call its body instead of replaying, so that what is inside can be timed.
void suspend_graphs(bool suspended);
bool graphs_suspended();

}  // namespace millrace::detail
