#pragma once

#include "core/driver/program.hpp"

namespace millrace::potential {

/// Evaluates a NEP model on the frames of an extended XYZ file.
Verb predict_verb();

}  // namespace millrace::potential
