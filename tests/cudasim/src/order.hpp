// --order: what the host enqueues and waits for, from which a test can tell what may overlap.
#pragma once

#include <string_view>

#include "streams.hpp"

namespace cudasim {

/// One line. `at` is the work's own place in its stream, or the point that the host waits for.
void write_order(std::string_view kind, const Mark& at, std::string_view detail = {});

}  // namespace cudasim
