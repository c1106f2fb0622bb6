#include "core/driver/detail/signals.hpp"

#include <array>
#include <atomic>
#include <csignal>

namespace millrace::detail {
namespace {

constexpr std::array stop_signals{SIGTERM, SIGUSR1, SIGINT, SIGHUP};

std::atomic<int> noted_signal{0};  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables): a handler sets it
static_assert(std::atomic<int>::is_always_lock_free);

void set_handler(int signal, void (*handler)(int)) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (signal == SIGHUP && action.sa_handler == SIG_IGN) return;  // Under nohup the run is meant to go on.
  action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_stop_signals() {
  for (const int signal : stop_signals) set_handler(signal, [](int received) { noted_signal = received; });
  set_handler(SIGPIPE, SIG_IGN);
  set_handler(SIGXFSZ, SIG_IGN);
}

void release_stop_signals() {
  for (const int signal : stop_signals) set_handler(signal, SIG_DFL);
  if (noted_signal != 0) static_cast<void>(std::raise(noted_signal));
}

int stop_signal() { return noted_signal; }

const char* signal_name(int signal) {
  if (signal == SIGTERM) return "SIGTERM";
  if (signal == SIGHUP) return "SIGHUP";
  return signal == SIGINT ? "SIGINT" : "SIGUSR1";
}

}  // namespace millrace::detail
