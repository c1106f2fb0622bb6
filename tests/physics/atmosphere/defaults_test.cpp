#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <utility>

#include "physics/atmosphere/settings/step_and_mesh.hpp"
#include "physics/atmosphere/settings/step_division.hpp"

namespace millrace::atmosphere::detail {
namespace {

constexpr Planet earth{6.37122e6, 7.292e-5, 9.80616, 287, 2.0 / 7};

std::vector<double> even_layers(int count) {
  std::vector<double> interfaces;
  for (int k = 0; k <= count; ++k) interfaces.push_back(static_cast<double>(k) / count);
  return interfaces;
}

TEST(StableStep, IsTheCustomaryOneOnCustomaryGrids) {
  EXPECT_EQ(stable_step(42, even_layers(20), earth, false), 1200);
  EXPECT_EQ(stable_step(85, even_layers(32), earth, false), 600);
  EXPECT_EQ(stable_step(340, even_layers(32), earth, false), 150);
  EXPECT_EQ(stable_step(42, even_layers(20), earth, true), 600);
}

TEST(StableStep, ShrinksForThinLayersAHighTopAndASmallOrFastPlanet) {
  EXPECT_LT(stable_step(42, even_layers(60), earth, false), 1200);
  EXPECT_LT(stable_step(42, {0, 0.001, 0.3, 1}, earth, false), 1200);
  EXPECT_LT(stable_step(42, even_layers(20), {3e6, 7.292e-5, 9.8, 287, 0.3}, false), 600);
  EXPECT_LT(stable_step(42, even_layers(20), {6.37e6, -1e-3, 9.8, 287, 0.3}, false), 500);
}

TEST(LongStep, IsTheOneWhoseMarginsAreShown) {
  for (const auto& [truncation, sil3, leapfrog] :
       {std::array{21, 3600, 2700}, {42, 2400, 1440}, {85, 1200, 720}, {170, 600, 360}}) {
    EXPECT_EQ(long_step(truncation, even_layers(32), earth, false), sil3);
    EXPECT_EQ(long_step(truncation, even_layers(32), earth, true), leapfrog);
  }
}

Settings unfiltered(double dt) {
  Settings settings;
  settings.filter.kind = FilterKind::none;
  settings.dt = dt;
  return settings;
}

TEST(StepDivision, KeepsATenthFromTheSchemesLimit) {
  Settings settings = unfiltered(2400);
  EXPECT_NEAR(courant_number(safe_wind(settings, 2400), settings), 0.9 * std::sqrt(3), 1e-12);
  settings.leapfrog = true;
  settings.robert_asselin = 0;
  EXPECT_NEAR(courant_number(safe_wind(settings, 2400), settings), 0.9, 1e-12);
}

TEST(StepDivision, ForeseesARisingWindAndJoinsOnlyWellBelowTheLimit) {
  const double safe = safe_wind(unfiltered(2400), 2400);
  StepDivision division(unfiltered(2400), true);
  EXPECT_FALSE(division.suit(0.7 * safe));
  EXPECT_TRUE(division.suit(0.9 * safe));
  for (const auto& [share, parts] : {std::pair{0.98, 2}, {0.98, 2}, {0.9, 1}, {0.94, 1}, {0.96, 1}, {1.01, 2}}) {
    EXPECT_FALSE(division.suit(share * safe));
    EXPECT_EQ(division.parts(), parts) << share;
  }
  division.suit(1e30);
  EXPECT_EQ(division.parts(), StepDivision::most_parts);
}

TEST(Mesh, ExistsForAnyNumberOfRanks) {
  for (int ranks = 1; ranks <= 200; ++ranks) {
    for (const int layers : {1, 8}) {
      const std::vector<MeshShape> meshes = possible_meshes(ranks, 16, layers);
      ASSERT_FALSE(meshes.empty());
      for (const MeshShape& mesh : meshes) {
        EXPECT_EQ(mesh.horizontal * mesh.vertical, ranks);
        EXPECT_LE(mesh.vertical, layers);
      }
    }
  }
}

TEST(Mesh, SplitsLayersOnlyWhenLatitudesRunOut) {
  EXPECT_EQ(possible_meshes(4, 16, 8).front(), (MeshShape{4, 1}));
  EXPECT_EQ(possible_meshes(64, 16, 8), (std::vector<MeshShape>{{16, 4}, {8, 8}}));
}

TEST(Filter, DampsTheLastDegreeByItsTimeScaleAndSparesTheMean) {
  for (const FilterKind kind : {FilterKind::exponential, FilterKind::hyperdiffusion}) {
    const Filter filter{kind, 600, 2, 0.5};
    EXPECT_DOUBLE_EQ(filter.factor(22, 21, 1200, false), std::exp(-2));
    EXPECT_EQ(filter.factor(0, 21, 1200, false), 1);
  }
  EXPECT_DOUBLE_EQ((Filter{FilterKind::hyperdiffusion, 1, 2, 0}.factor(11, 21, 1, false)),
                   std::exp(-std::pow(132.0 / 506, 2)));
}

}  // namespace
}  // namespace millrace::atmosphere::detail
