#pragma once

#include "physics/atmosphere/input/initial_file.hpp"

namespace millrace {
class Config;
}

namespace millrace::atmosphere::detail {

/// Collective. The initial file of a new run lends its equations, grid, record, date, planet and forcing to the keys
/// that are not given. Returns what it says of its grid; nothing on a restart, or without a file.
FileSettings adopt_initial_file(Config& config, const Communicator& comm);

/// Whether two pressures are too far apart to be the same planet's.
bool are_other_scales(double pressure, double other);

}  // namespace millrace::atmosphere::detail
