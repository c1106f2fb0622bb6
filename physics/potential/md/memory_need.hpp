#pragma once

#include <span>

#include "core/driver/module.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail::md {

/// What the memory of a run depends on, besides its keys and its number of atoms.
struct Crowding {
  double neighbors = 0;  ///< The most of an atom, within the lists' radius.
  double radius = 0;     ///< Of the lists.
  Cell cell;             ///< After replication.
};

Crowding crowding_of(const Config& config, const Frame& frame, std::span<const NepModel> models);

/// Collective. Throws InputError unless the run fits in memory, with its frames and checkpoints.
void require_memory(const Context& context, double atoms, const Crowding& crowding);

}  // namespace millrace::potential::detail::md
