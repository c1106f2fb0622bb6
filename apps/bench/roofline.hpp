#pragma once

#include "core/driver/program.hpp"

namespace millrace::bench {

/// Measures the peak rates of arithmetic, caches and memory, and stores them for --profile.
Verb roofline_verb();

}  // namespace millrace::bench
