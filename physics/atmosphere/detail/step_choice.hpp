#pragma once

namespace millrace {
class Config;
}

namespace millrace::atmosphere::detail {

/// Unless time.dt is given, chooses a stable step on which the records and samples of all files fall.
/// Needs the grid and the planet to be resolved.
void resolve_step(Config& config);

}  // namespace millrace::atmosphere::detail
