#include "core/exec/detail/host_loop.hpp"

#include <exception>
#include <vector>

#include "core/exec/detail/launch.hpp"
#include "core/exec/runtime.hpp"

namespace millrace::detail {

void host_loop(int tasks, const std::function<void(int)>& body) {
  const int threads = tasks > 1 && on_runtime_thread() ? thread_count() : 1;
  std::vector<std::exception_ptr> failures(tasks);
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int task = 0; task < tasks; ++task) {
    try {
      body(task);
    } catch (...) {
      failures[task] = std::current_exception();
    }
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace millrace::detail
