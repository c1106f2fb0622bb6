#pragma once

#include "core/driver/program.hpp"

namespace millrace::bench {

/// Times each all-reduce algorithm beside MPI_Allreduce, and verifies every result.
Verb allreduce_verb();

}  // namespace millrace::bench
