#include "physics/potential/md/velocities.hpp"

#include <cmath>

#include "physics/potential/md/noise.hpp"
#include "physics/potential/md/units.hpp"

namespace millrace::potential::detail::md {
namespace {

using millrace::detail::add_scaled;
using millrace::detail::cross;
using millrace::detail::dot;
using millrace::detail::Particles;
using millrace::detail::Vector3;

Vector3 of_atom(const std::vector<double>& values, std::int64_t atom) {
  return {values[3 * atom], values[3 * atom + 1], values[3 * atom + 2]};
}

void stop_rotation(Particles& particles) {
  const Vector3 centre = weighted_mean(particles, particles.positions);
  const auto arm = [&](std::int64_t atom) { return add_scaled(of_atom(particles.positions, atom), -1, centre); };
  Vector3 momentum{};
  std::array<Vector3, 3> inertia{};
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    const Vector3 r = arm(atom);
    const double mass = particles.masses[atom];
    momentum = add_scaled(momentum, mass, cross(r, of_atom(particles.velocities, atom)));
    for (int k = 0; k < 3; ++k) {
      inertia[k] = add_scaled(inertia[k], -mass * r[k], r);
      inertia[k][k] += (1 + 1e-8) * mass * dot(r, r);  // The excess keeps a linear molecule's tensor invertible.
    }
  }
  const double determinant = dot(inertia[0], cross(inertia[1], inertia[2]));
  Vector3 spin{};
  for (int k = 0; k < 3; ++k) spin[k] = dot(cross(inertia[(k + 1) % 3], inertia[(k + 2) % 3]), momentum) / determinant;
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    const Vector3 turning = cross(spin, arm(atom));
    for (int k = 0; k < 3; ++k) particles.velocities[3 * atom + k] -= turning[k];
  }
}

}  // namespace

Vector3 weighted_mean(const Particles& particles, const std::vector<double>& values) {
  Vector3 sum{};
  double mass = 0;
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    sum = add_scaled(sum, particles.masses[atom], of_atom(values, atom));
    mass += particles.masses[atom];
  }
  return add_scaled({}, 1 / mass, sum);
}

void stop_drift(Particles& particles) {
  if (particles.count() < 2) return;
  const Vector3 drift = weighted_mean(particles, particles.velocities);
  for (std::size_t i = 0; i < particles.velocities.size(); ++i) particles.velocities[i] -= drift[i % 3];
  if (particles.cell.periodic == std::array{false, false, false}) stop_rotation(particles);
}

void draw_velocities(Particles& particles, double temperature, const Method& method, std::int64_t step) {
  std::vector<double>& velocities = particles.velocities;
  velocities.resize(particles.positions.size());
  for (std::int64_t atom = 0; atom < particles.count(); ++atom) {
    Noise noise(method.seed, NoiseOf::velocities, step, atom);
    for (int k = 0; k < 3; ++k) velocities[3 * atom + k] = noise.normal() / std::sqrt(particles.masses[atom]);
  }
  stop_drift(particles);
  double twice_kinetic = 0;
  for (std::size_t i = 0; i < velocities.size(); ++i) {
    twice_kinetic += kinetic_unit * particles.masses[i / 3] * velocities[i] * velocities[i];
  }
  const double factor = std::sqrt(method.freedoms * boltzmann * temperature / twice_kinetic);
  for (double& velocity : velocities) velocity *= factor;
}

}  // namespace millrace::potential::detail::md
