#include "physics/potential/md/barostats.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace millrace::potential::detail::md {
namespace {

struct Moments {
  double mean, variance;
};

Moments moments_of(int samples, const std::function<double(int)>& sample) {
  double sum = 0, squares = 0;
  for (int i = 0; i < samples; ++i) {
    const double value = sample(i);
    sum += value / samples;
    squares += value * value / samples;
  }
  return {sum, squares - sum * sum};
}

TEST(Noise, ChiSquareHasItsMeanAndVariance) {
  constexpr int samples = 200000;
  for (const double count : {1.0, 2.0, 5.0, 3e6}) {
    const Moments found =
        moments_of(samples, [&](int i) { return Noise(7, NoiseOf::rescaling, i).chi_square(count) - count; });
    EXPECT_NEAR(found.mean, 0, 4 * std::sqrt(2 * count / samples));
    EXPECT_NEAR(found.variance / (2 * count), 1, 4 * std::sqrt((2 + 12 / count) / samples));
  }
}

TEST(Noise, NeighbouringSeedsStepsAndAtomsAreUncorrelated) {
  constexpr int samples = 100000;
  const auto at = [](int seed, int step, int atom) { return Noise(seed, NoiseOf::langevin, step, atom).normal(); };
  const double limit = 4 / std::sqrt(samples);
  EXPECT_NEAR(moments_of(samples, [&](int i) { return at(0, i, 0) * at(1, i, 0); }).mean, 0, limit);
  EXPECT_NEAR(moments_of(samples, [&](int i) { return at(0, i, 0) * at(0, i + 1, 0); }).mean, 0, limit);
  EXPECT_NEAR(moments_of(samples, [&](int i) { return at(0, i + 1, 0) * at(0, 0, i + 1); }).mean, 0, limit);
}

/// With motion of k T for each atom and axis, the volume of N free atoms is a gamma variate of shape N + 1.
TEST(Barostat, GivesAnIdealGasTheDistributionOfItsVolume) {
  constexpr double atoms = 9;
  for (const Straining straining : {Straining::isotropic, Straining::axes}) {
    for (const bool slab : {false, true}) {
      const Method method{.straining = straining,
                          .strained = {true, true, !slab},
                          .dt = 1,
                          .pressure = {1, 1, 1},
                          .barostat_tau = 50,
                          .moduli = {1, 1, 1}};
      double volume = atoms;
      const Moments found = moments_of(400000, [&](int step) {
        double change[6] = {};
        rescale_cell(method, {{atoms, atoms, atoms}, 0, {}}, volume, 1, step, change);
        EXPECT_EQ(change[2] == 0, slab);
        EXPECT_EQ(change[0] == change[1], straining == Straining::isotropic);
        return volume *= std::exp(change[0] + change[1] + change[2]);
      });
      // Some 3000 independent samples give 0.6 % and 3 %.
      EXPECT_NEAR(found.mean / (atoms + 1), 1, 0.02);
      EXPECT_NEAR(found.variance / (atoms + 1), 1, 0.1);
    }
  }
}

}  // namespace
}  // namespace millrace::potential::detail::md
