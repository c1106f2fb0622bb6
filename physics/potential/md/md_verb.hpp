#pragma once

#include "core/driver/program.hpp"

namespace millrace::potential {

Verb md_verb();

}  // namespace millrace::potential
