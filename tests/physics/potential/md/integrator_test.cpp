#include "physics/potential/md/integrator.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "physics/potential/md/atoms.hpp"
#include "physics/potential/nep/model_file.hpp"

namespace millrace::potential::detail::md {
namespace {

constexpr int steps = 60;

/// 64 atoms of simple cubic silicon, shaken, which is far from any minimum.
HostParticles shaken_atoms(const Method& method) {
  HostParticles particles;
  particles.cell = {{{{10.4, 0, 0}, {0.5, 10.4, 0}, {0, 0, 10.4}}}, {true, true, true}};
  particles.total = 64;
  particles.types.assign(64, 0);
  particles.masses.assign(64, 28);
  for (int i = 0; i < 3 * 64; ++i) {
    particles.positions.push_back(2.6 * (i / 3 >> 2 * (i % 3) & 3) + 0.3 * internal::uniform_at(1, i));
  }
  if (!method.minimizes) draw_velocities({}, particles, 3000, method, 0);
  return particles;
}

std::vector<double> positions_after(const Method& method, bool gpu_schedule, int steps_at_once) {
  Stream stream("test");
  const Communicator alone;
  const std::vector models{read_nep(MILLRACE_SAMPLE_MODEL)};
  ForceField field(stream, alone, models, {14}, shaken_atoms(method),
                   {.double_precision = true, .skin = 0.3, .gpu_schedule = gpu_schedule});
  EXPECT_FALSE(field.evaluate());
  Integrator integrator(stream, alone, field);
  integrator.start(method, 0, {});
  for (int step = 0; step < steps; step += steps_at_once) EXPECT_EQ(field.advance(steps_at_once).steps, steps_at_once);
  EXPECT_GT(field.domain().rebuilds(), 3);
  return unwrapped_positions(field.domain().gather());
}

TEST(Integrator, StepsEnqueuedAheadOfARebuildFollowTheSameTrajectory) {
  Method method{.dt = 2,
                .first_temperature = 3000,
                .last_temperature = 4000,
                .thermostat_tau = 50,
                .barostat_tau = 200,
                .moduli = {0.6, 0.6, 0.6, 0.6, 0.6, 0.6},
                .atoms = 64,
                .freedoms = 189,
                .last_step = steps};
  const auto compare = [&] {
    EXPECT_THAT(positions_after(method, true, steps / 2),
                testing::Pointwise(testing::DoubleNear(1e-9), positions_after(method, on_gpu, 1)));
  };
  compare();
  method.straining = Straining::axes;
  for (const Thermostat thermostat : {Thermostat::rescaling, Thermostat::langevin}) {
    method.thermostat = thermostat;
    compare();
  }
  method.straining = Straining::adaptive;
  compare();
  method.minimizes = true;
  method.straining = Straining::full;
  compare();
}

}  // namespace
}  // namespace millrace::potential::detail::md
