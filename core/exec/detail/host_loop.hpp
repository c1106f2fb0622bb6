#pragma once

#include <functional>

namespace millrace::detail {

/// Runs `body(task)` for each task on the Runtime's host threads, on either back end, and waits. For coarse work that
/// may allocate and throw, such as parsing: the exception of the first task that fails is rethrown.
void host_loop(int tasks, const std::function<void(int)>& body);

}  // namespace millrace::detail
