#include "physics/atmosphere/input/regrid.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "tests/physics/atmosphere/input/samples.hpp"

namespace millrace::test {
namespace {

using atmosphere::detail::FieldKind;
using atmosphere::detail::LatLonGrid;
using atmosphere::detail::Regridder;

Numbers sample(const LatLonGrid& grid, const Formula& formula) {
  Numbers values;
  for (const double lat : grid.latitudes) {
    for (const double lon : grid.longitudes) values.push_back(formula({lat, lon, 500}));
  }
  return values;
}

LatLonGrid gaussian(int rows) { return {gauss_latitudes(rows), evenly(0, 180.0 / rows, 2 * rows)}; }

double error(const LatLonGrid& source, const LatLonGrid& target, const Formula& formula, FieldKind kind) {
  return largest_difference(Regridder(source, target)(sample(source, formula), kind), sample(target, formula));
}

double global_mean(const LatLonGrid& grid, const Numbers& field) {
  const Numbers& lat = grid.latitudes;
  const std::size_t columns = grid.longitudes.size();
  const auto edge = [&](std::size_t j) {
    if (j == 0 || j == lat.size()) return j == 0 ? -1.0 : 1.0;
    return std::sin((lat[j - 1] + lat[j]) * std::numbers::pi / 360);
  };
  double sum = 0;
  for (std::size_t i = 0; i < field.size(); ++i) sum += field[i] * (edge(i / columns + 1) - edge(i / columns));
  return sum / static_cast<double>(2 * columns);
}

TEST(Regrid, InterpolationIsOfFourthOrderUpToThePoles) {
  // The midpoint error of a cubic is 3/128 h^4 times the fourth derivative, on each axis.
  for (const int rows : {9, 18}) {
    const double step = 180.0 / rows;
    const double bound = 2 * 3.0 / 128 * std::pow(step * std::numbers::pi / 180, 4);
    const LatLonGrid with_poles{evenly(-90, step, rows + 1), evenly(0, step, 2 * rows)};
    const LatLonGrid offset_and_odd{evenly(step / 2 - 90, step, rows), evenly(3, 360.0 / (2 * rows + 1), 2 * rows + 1)};
    for (const LatLonGrid& source : {with_poles, offset_and_odd}) {
      EXPECT_LT(error(source, gaussian(48), analytic::bump, FieldKind::scalar), 1.2 * bound);
      EXPECT_LT(error(source, gaussian(48), analytic::u, FieldKind::wind), 12 * bound);
      EXPECT_LT(error(source, gaussian(48), analytic::v, FieldKind::wind), 12 * bound);
    }
  }
}

TEST(Regrid, AveragingKeepsTheMeanOfNoise) {
  const LatLonGrid source{evenly(-90, 2.5, 73), evenly(1, 2.5, 144)};
  std::mt19937 random(7);
  const Numbers noise = sample(source, [&](Place) { return std::uniform_real_distribution(0.0, 1.0)(random); });
  const Numbers coarse = Regridder(source, gaussian(16))(noise, FieldKind::scalar);
  EXPECT_NEAR(global_mean(gaussian(16), coarse), global_mean(source, noise), 1e-13);
  // A cell averages about 20 values with a spread of 0.29, so five standard errors are 0.33; points would stray by 0.5.
  EXPECT_LT(largest_difference(coarse, Numbers(coarse.size(), 0.5)), 0.33);
}

TEST(Regrid, AxesAreTreatedSeparately) {
  // Averaging a unit wave over 11 degrees of longitude changes it by h^2/24 = 0.0016.
  const LatLonGrid source{evenly(-80, 20, 9), evenly(0.5, 1, 360)};
  EXPECT_LT(error(source, gaussian(16), analytic::bump, FieldKind::scalar), 0.003);
}

}  // namespace
}  // namespace millrace::test
