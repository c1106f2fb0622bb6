#pragma once

namespace millrace::detail {

/// From now on SIGTERM, SIGUSR1 and SIGINT are only noted, however often they come. SIGPIPE and SIGXFSZ are ignored,
/// so that they show as failed writes.
void catch_stop_signals();

/// For work that cannot stop and resume: those three end the process again, at once if one has come already.
void release_stop_signals();

/// The latest signal noted, or 0.
int stop_signal();

const char* signal_name(int signal);

}  // namespace millrace::detail
