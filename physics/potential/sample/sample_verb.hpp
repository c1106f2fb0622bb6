#pragma once

#include "core/driver/program.hpp"

namespace millrace::potential {

Verb sample_verb();

}  // namespace millrace::potential
