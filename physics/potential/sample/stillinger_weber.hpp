#pragma once

#include "physics/potential/structures/frame.hpp"

namespace millrace::potential::detail {

/// Sets the energy, forces and virial of a frame of silicon atoms, from the potential of Stillinger and Weber,
/// Phys. Rev. B 31, 5262 (1985).
void label_with_stillinger_weber(Frame& frame);

}  // namespace millrace::potential::detail
