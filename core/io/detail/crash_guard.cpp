#include "core/io/detail/crash_guard.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "core/text.hpp"

namespace millrace::detail {
namespace {

constexpr int bad_input_status = 2;
constexpr std::size_t stack_bytes = 64 << 10;

thread_local const CrashGuard* innermost = nullptr;

}  // namespace

CrashGuard::CrashGuard(const std::string& message)
    : line_(concat(program_invocation_short_name, ": error: ", message, "\n")),
      stack_(stack_bytes),
      outer_(std::exchange(innermost, this)) {
  stack_t stack{};
  stack.ss_sp = stack_.data();
  stack.ss_size = stack_.size();
  sigaltstack(&stack, &earlier_stack_);
  struct sigaction action {};
  action.sa_handler = handle;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  sigemptyset(&action.sa_mask);
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &earlier_actions_[i]);
}

CrashGuard::~CrashGuard() {
  for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &earlier_actions_[i], nullptr);
  sigaltstack(&earlier_stack_, nullptr);
  innermost = outer_;
}

void CrashGuard::handle(int signal) {
  if (innermost == nullptr) {
    std::raise(signal);  // Another thread's crash is not the file's fault, and now has its default effect.
    return;
  }
  [[maybe_unused]] const auto written = write(STDERR_FILENO, innermost->line_.data(), innermost->line_.size());
  _exit(bad_input_status);
}

}  // namespace millrace::detail
