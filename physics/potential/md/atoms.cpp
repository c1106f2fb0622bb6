#include "physics/potential/md/atoms.hpp"

#include <algorithm>
#include <cmath>

#include "physics/potential/md/noise.hpp"

namespace millrace::potential::detail::md {
namespace {

using internal::add_scaled;
using internal::cross;
using internal::dot;
using internal::sum_over;

Vector3 of_atom(const std::vector<double>& values, std::int64_t atom) {
  return {values[3 * atom], values[3 * atom + 1], values[3 * atom + 2]};
}

void stop_rotation(const Communicator& comm, HostParticles& particles) {
  const Vector3 centre = weighted_mean(comm, particles, particles.positions);
  const auto arm = [&](std::int64_t atom) { return add_scaled(of_atom(particles.positions, atom), -1, centre); };
  const std::vector<double> sums = sum_over(comm, particles, 12, [&](std::int64_t atom, double* terms) {
    const Vector3 r = arm(atom), turning = cross(r, of_atom(particles.velocities, atom));
    const double mass = particles.masses[atom];
    for (int k = 0; k < 3; ++k) {
      for (int i = 0; i < 3; ++i) terms[3 * k + i] -= mass * r[k] * r[i];
      terms[4 * k] += mass * dot(r, r);
      terms[9 + k] += mass * turning[k];
    }
  });
  const Vector3 spin = spin_of({of_atom(sums, 0), of_atom(sums, 1), of_atom(sums, 2)}, of_atom(sums, 3));
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    const Vector3 turning = cross(spin, arm(atom));
    for (int k = 0; k < 3; ++k) particles.velocities[3 * atom + k] -= turning[k];
  }
}

Vector3 drift_of(const Communicator& comm, const HostParticles& particles, FixedAtoms fixed) {
  Vector3 drift = weighted_mean(comm, particles, particles.velocities);
  for (int k = 0; k < 3; ++k) drift[k] = fixed.count_along(k) > 0 ? 0 : drift[k];
  return drift;
}

void add_to_velocities(HostParticles& particles, double factor, const Vector3& velocity) {
  for (std::size_t i = 0; i < particles.velocities.size(); ++i) particles.velocities[i] += factor * velocity[i % 3];
}

double twice_kinetic_energy(const Communicator& comm, const HostParticles& particles) {
  return sum_over(comm, particles, 1, [&](std::int64_t atom, double* sum) {
    for (const double v : of_atom(particles.velocities, atom)) *sum += kinetic_unit * particles.masses[atom] * v * v;
  })[0];
}

void draw(const Communicator& comm, HostParticles& particles, double twice_kinetic, std::uint64_t seed, NoiseOf use,
          std::int64_t step, FixedAtoms fixed) {
  std::vector<double>& velocities = particles.velocities;
  velocities.resize(particles.positions.size());
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    Noise noise(seed, use, step, particles.first_id + atom);
    for (int k = 0; k < 3; ++k) velocities[3 * atom + k] = noise.normal() / std::sqrt(particles.masses[atom]);
  }
  stop_fixed_atoms(particles, fixed);
  stop_drift(comm, particles, fixed);
  const double drawn = twice_kinetic_energy(comm, particles), factor = drawn > 0 ? std::sqrt(twice_kinetic / drawn) : 0;
  for (double& velocity : velocities) velocity *= factor;
}

}  // namespace

void deform(HostParticles& particles, const std::array<Vector3, 3>& matrix) {
  const auto image = [&](const Vector3& x) { return Vector3{dot(matrix[0], x), dot(matrix[1], x), dot(matrix[2], x)}; };
  for (Vector3& vector : particles.cell.vectors) vector = image(vector);
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    std::ranges::copy(image(of_atom(particles.positions, atom)), &particles.positions[3 * atom]);
  }
  particles.reference_positions.clear();
}

Vector3 spin_of(std::array<Vector3, 3> inertia, const Vector3& momentum) {
  const double excess = 0.5e-8 * (inertia[0][0] + inertia[1][1] + inertia[2][2]);
  for (int k = 0; k < 3; ++k) inertia[k][k] += excess;  // It keeps a linear molecule's tensor invertible.
  const double determinant = dot(inertia[0], cross(inertia[1], inertia[2]));
  Vector3 spin{};
  for (int k = 0; k < 3 && determinant > 0; ++k) {
    spin[k] = dot(cross(inertia[(k + 1) % 3], inertia[(k + 2) % 3]), momentum) / determinant;
  }
  return spin;
}

std::vector<double> unwrapped_positions(const HostParticles& particles) {
  std::vector<double> positions = particles.positions;
  for (std::size_t i = 0; i < particles.images.size(); ++i) {
    for (int k = 0; k < 3; ++k) positions[i - i % 3 + k] += particles.images[i] * particles.cell.vectors[i % 3][k];
  }
  return positions;
}

std::vector<double> wrapped_positions(const HostParticles& particles) {
  constexpr double slack = 1e-12;  // An atom on a face stays there, whatever the round-off.
  const internal::CellBasis basis = internal::basis_of(particles.cell);
  std::vector<double> positions = particles.positions;
  for (int axis = 0; axis < 3; ++axis) {
    if (!basis.periodic[axis]) continue;
    for (std::size_t i = 0; i < positions.size(); i += 3) {
      const double cells = std::floor(basis.fraction(&positions[i], axis) + slack);
      for (int k = 0; k < 3; ++k) positions[i + k] -= cells * basis.vectors[axis][k];
    }
  }
  return positions;
}

Vector3 weighted_mean(const Communicator& comm, const HostParticles& particles, const std::vector<double>& values) {
  const std::vector<double> sums = sum_over(comm, particles, 4, [&](std::int64_t atom, double* terms) {
    for (int k = 0; k < 3; ++k) terms[k] += particles.masses[atom] * values[3 * atom + k];
    terms[3] += particles.masses[atom];
  });
  return add_scaled({}, 1 / sums[3], of_atom(sums, 0));
}

void stop_drift(const Communicator& comm, HostParticles& particles, FixedAtoms fixed) {
  if (particles.total < 2) return;
  add_to_velocities(particles, -1, drift_of(comm, particles, fixed));
  if (particles.cell.periodic == std::array{false, false, false} && fixed.flags == nullptr)
    stop_rotation(comm, particles);
}

void stop_fixed_atoms(HostParticles& particles, FixedAtoms fixed) {
  for (std::int64_t i = 0; fixed.flags != nullptr && i < std::ssize(particles.velocities); ++i) {
    if (fixed.holds(particles.first_id + i / 3, static_cast<int>(i % 3))) particles.velocities[i] = 0;
  }
}

void part_copies(const Communicator& comm, HostParticles& particles, std::uint64_t seed, FixedAtoms fixed) {
  const Vector3 drift = drift_of(comm, particles, fixed);
  add_to_velocities(particles, -1, drift);
  draw(comm, particles, twice_kinetic_energy(comm, particles), seed, NoiseOf::copies, 0, fixed);
  add_to_velocities(particles, 1, drift);
}

void draw_velocities(const Communicator& comm, HostParticles& particles, double temperature, const Method& method,
                     std::int64_t step, FixedAtoms fixed) {
  draw(comm, particles, method.freedoms * boltzmann * temperature, method.seed, NoiseOf::velocities, step, fixed);
}

}  // namespace millrace::potential::detail::md
