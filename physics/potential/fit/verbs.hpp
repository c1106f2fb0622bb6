#pragma once

#include "core/driver/program.hpp"

namespace millrace::potential {

/// Fits a feed-forward network to a table.
Verb fit_verb();
/// Evaluates such a network on another table.
Verb apply_verb();

}  // namespace millrace::potential
