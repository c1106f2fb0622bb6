#pragma once

#include <cstdint>
#include <vector>

#include "core/particles/host_particles.hpp"
#include "core/random.hpp"
#include "physics/potential/md/method.hpp"

// What is done to all atoms at once, on the host. Whatever takes a communicator is collective.

namespace millrace::potential::detail::md {

using internal::HostParticles;
using internal::Vector3;

/// Which atoms must not move along which axes. Each copy of the structure has the same ones.
struct FixedAtoms {
  /// A towed atom is fixed to a point that moves.
  enum Flag : std::uint8_t { free, fixed, towed };

  const std::uint8_t* flags = nullptr;  ///< [atom of a copy][axis], on the host or the device; null if all are free.
  std::int64_t atoms_of_copy = 0;

  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool tows(std::int64_t id) const {
    return flags != nullptr && flags[3 * (id % atoms_of_copy)] == towed;
  }

  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool holds(std::int64_t id, int axis) const {
    return flags != nullptr && flags[3 * (id % atoms_of_copy) + axis] != 0;
  }

  /// In one copy.
  [[nodiscard]] std::int64_t count_along(int axis) const {
    std::int64_t count = 0;
    for (std::int64_t id = 0; flags != nullptr && id < atoms_of_copy; ++id) count += holds(id, axis) ? 1 : 0;
    return count;
  }
};

/// What a stage does to some atoms and not to others. Each copy of the structure has the same roles.
struct Roles {
  static constexpr std::uint8_t no_bath = 2;

  std::int64_t atoms_of_copy = 0;
  std::vector<std::uint8_t> held{};   ///< The flags of FixedAtoms; empty if all atoms are free.
  std::vector<std::uint8_t> baths{};  ///< For each atom 0 in the source, 1 in the sink, or no_bath; or empty.

  [[nodiscard]] FixedAtoms fixed() const { return {held.empty() ? nullptr : held.data(), atoms_of_copy}; }
};

/// Positions as if no atom had ever been moved back into the cell.
std::vector<double> unwrapped_positions(const HostParticles& particles);
std::vector<double> wrapped_positions(const HostParticles& particles);

/// Multiplies the cell's vectors and the positions by a matrix, given row by row.
void deform(HostParticles& particles, const std::array<Vector3, 3>& matrix);

/// The angular velocity of a body with this tensor of inertia, row by row, and angular momentum.
Vector3 spin_of(std::array<Vector3, 3> inertia, const Vector3& momentum);

/// Of three numbers for each atom, with the masses as weights.
Vector3 weighted_mean(const Communicator& comm, const HostParticles& particles, const std::vector<double>& values);

/// Removes the momentum, and where no direction is periodic the angular momentum. A single atom keeps its own.
/// Fixed atoms take up momentum, so along their axes there is no drift to remove.
void stop_drift(const Communicator& comm, HostParticles& particles, FixedAtoms fixed);

void stop_fixed_atoms(HostParticles& particles, FixedAtoms fixed);

/// Gives the copies of a structure independent velocities, with the kinetic energy and the drift that they had.
void part_copies(const Communicator& comm, HostParticles& particles, std::uint64_t seed, FixedAtoms fixed);

/// Draws Maxwell's distribution, stops the drift, and scales to exactly that temperature.
void draw_velocities(const Communicator& comm, HostParticles& particles, double temperature, const Method& method,
                     std::int64_t step, FixedAtoms fixed = {});

}  // namespace millrace::potential::detail::md
