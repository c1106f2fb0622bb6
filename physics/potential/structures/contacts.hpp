#pragma once

#include <vector>

#include "physics/potential/structures/frame.hpp"

// A contact is the distance of two atoms over the sum of their radii in NEP's table. Bonds have 0.6 to 1.1.

namespace millrace::potential::detail {

/// Below this, repulsion can make energies, forces and pressures of any size.
inline constexpr double close_contact = 0.65;

double contact_radius(int atomic_number);

/// Each atom's closest contact, or `limit` if it has none below that. Empty if the cell is too small to search.
std::vector<double> closest_contacts(const Frame& frame, double limit);

}  // namespace millrace::potential::detail
