#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/physics/atmosphere/input/samples.hpp"
#include "tests/support/shared_data.hpp"

namespace millrace::test {
namespace {

constexpr double round_off = 1e-10;
constexpr std::size_t points_per_level = 512;

/// The analytic atmosphere above a surface with this pressure.
InitialColumns exact(const ColumnRequest& request = whole_grid(16, 4),
                     const Formula& surface_pressure = analytic::sea_level_pressure) {
  const auto layers = [&](const Formula& formula) {
    return on_layers(request, [&](Place at) {
      return formula({at.lat, at.lon, at.level * surface_pressure(at) / 1e5});
    });
  };
  return {layers(analytic::u), layers(analytic::v), layers(analytic::temperature),
          on_surface(request, surface_pressure), on_surface(request, [](Place) { return 0; })};
}

double error(const NetcdfSample& sample) { return largest_difference(read(sample), exact()); }

void rescale(NetcdfSample::Variable& variable, double factor, double offset, const std::string& units) {
  for (double& value : variable.values) value = value * factor + offset;
  variable.attributes["units"] = units;
}

void pack(NetcdfSample::Variable& variable) {
  const auto [lowest, highest] = std::ranges::minmax(variable.values);
  const double scale = (highest - lowest) / 65532;
  const double offset = (highest + lowest) / 2;
  for (double& value : variable.values) value = std::round((value - offset) / scale);
  variable.type = NC_SHORT;
  variable.attributes.insert(
      {{"scale_factor", Numbers{scale}}, {"add_offset", Numbers{offset}}, {"_FillValue", Numbers{-32767}}});
}

TEST(Reanalysis, FollowsTheRecipeInAnyOrderOfDimensions) {
  ReanalysisLayout layout;
  std::ranges::sort(layout.order);
  do {
    EXPECT_LT(error(reanalysis(layout)), round_off) << testing::PrintToString(layout.order);
  } while (std::ranges::next_permutation(layout.order).found);
}

TEST(Reanalysis, ReadsANewDownload) {
  ReanalysisLayout layout{.longitudes = evenly(-180, 11.25, 33),
                          .level_name = "pressure_level",
                          .order = {"number", "valid_time", "pressure_level", "latitude", "longitude"}};
  std::ranges::reverse(layout.latitudes);
  std::ranges::reverse(layout.levels);
  NetcdfSample sample = reanalysis(layout);
  sample["pressure_level"].attributes["units"] = "hPa";
  sample.variables.push_back({.name = "expver", .dimensions = {"valid_time"}, .type = NC_STRING});
  EXPECT_LT(error(sample), round_off);
}

TEST(Reanalysis, ReadsAnOldPackedDownload) {
  NetcdfSample sample = reanalysis();
  sample.format = NC_64BIT_OFFSET;
  sample.unlimited = "time";
  sample["level"].attributes["units"] = "millibars";
  sample["level"].type = NC_INT;
  for (const char* name : {"u", "v", "t", "z"}) pack(sample[name]);
  EXPECT_LT(error(sample), 0.04);  // Half a step of the geopotential is 2.6 m2/s2, or 0.034 hPa.
}

TEST(Reanalysis, TakesTheExperimentVersionThatHasData) {
  NetcdfSample sample = reanalysis({.order = {"expver", "level", "latitude", "longitude"}});
  for (const char* name : {"u", "v", "t", "z"}) {
    Numbers& values = sample[name].values;
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::copy(values.begin(), middle, middle);
    std::fill(values.begin(), middle, NAN);
  }
  EXPECT_LT(error(sample), round_off);
}

TEST(Reanalysis, UnderstandsOtherNamesAndUnits) {
  for (const bool stated : {true, false}) {
    NetcdfSample sample = reanalysis({.level_name = "plev", .order = {"plev", "latitude", "longitude"}});
    rescale(sample["plev"], 100, 0, stated ? "Pa" : "");
    rescale(sample["z"], 1 / 9.80665, 0, stated ? "gpm" : "");
    rescale(sample["t"], 1, -273.15, "degC");
    rescale(sample["v"], 3600.0 / 1852, 0, "knots");
    sample["u"].name = "U_Component_Of_Wind";
    sample["z"].name = "HGT";
    sample["t"].attributes["standard_name"] = "air_temperature";
    sample["t"].name = "var130";
    EXPECT_LT(error(sample), round_off);
  }
}

TEST(Reanalysis, ReadsOtherGrids) {
  // An average belongs to a cell's centroid, which at the poles is 1 degree, or 0.26 hPa, from the model's point.
  EXPECT_LT(error(reanalysis({.latitudes = evenly(90, -2.5, 73), .longitudes = evenly(0, 2.5, 145)})), 0.3);
  EXPECT_LT(error(reanalysis({.latitudes = evenly(90, -15, 13), .longitudes = evenly(-172.5, 15, 24)})), 0.004);
}

TEST(Reanalysis, DerivesPressureFromALevelOtherThan1000) {
  // Taking the 75 hPa beneath to be isothermal is wrong by under 0.4 hPa.
  EXPECT_LT(error(reanalysis({.levels = {100, 500, 925}})), 0.4);
}

TEST(Reanalysis, KeepsTheGround) {
  const auto pressure = [](Place at) { return 9e4 + 4e3 * analytic::bump(at); };
  NetcdfSample sample = reanalysis();
  add_field(sample, "sp", {"time", "latitude", "longitude"}, "Pa", pressure);
  EXPECT_LT(largest_difference(read(sample).surface_pressure, on_surface(whole_grid(16, 4), pressure)), round_off);
  EXPECT_GT(std::ranges::min(read(sample).surface_geopotential), 0);
  add_field(sample, "orog", {"latitude", "longitude"}, "m", [](Place) { return 1000; });
  sample.remove("z");
  InitialColumns expected = exact(whole_grid(16, 4), pressure);
  expected.surface_geopotential.assign(points_per_level, 9806.65);
  EXPECT_LT(largest_difference(read(sample), expected), round_off);
}

TEST(Reanalysis, FillsValuesBelowTheGroundFromAbove) {
  constexpr std::size_t mountain = 200;
  NetcdfSample sample = reanalysis();
  for (const char* name : {"u", "v", "t", "z"}) {
    for (const std::size_t level : {5, 6}) sample[name].values[level * points_per_level + mountain] = 1e15;
    sample[name].attributes["_FillValue"] = Numbers{1e15};
  }
  const InitialColumns columns = read(sample);
  EXPECT_EQ(columns.scalar[3 * points_per_level + mountain], sample["t"].values[4 * points_per_level + mountain]);
  // The standard lapse rate is 4 K/km steeper than this atmosphere's, which over 3 km makes 7 hPa.
  EXPECT_NEAR(columns.surface_pressure[mountain], exact().surface_pressure[mountain], 800);
  EXPECT_NEAR(columns.surface_pressure[mountain + 1], exact().surface_pressure[mountain + 1], 1e-8);
}

TEST(Reanalysis, RefusesOtherGaps) {
  for (const auto& [level, expected] : {std::pair{0, "t at 10 hPa"},
                                        {4, "t at 700 hPa"},
                                        {6, "t at 1000 hPa, latitude -81.65, longitude 11.25 is NaN"}}) {
    NetcdfSample sample = reanalysis();
    sample["t"].values[level * points_per_level + 1] = NAN;
    EXPECT_TRUE(refuses_sample(sample, expected));
  }
}

TEST(Reanalysis, RefusesImplausibleValues) {
  NetcdfSample sample = reanalysis();
  rescale(sample["t"], 1, -273.15, "K");
  EXPECT_TRUE(refuses_sample(sample, "implausible"));
  sample = reanalysis();
  rescale(sample["z"], 1, 0, "m");
  EXPECT_TRUE(refuses_sample(sample, "z at 500 hPa averages"));
  sample = reanalysis();
  sample["u"].values[5] = INFINITY;
  EXPECT_TRUE(refuses_sample(sample, "is inf m/s"));
  sample["u"].attributes["units"] = "furlongs";
  EXPECT_TRUE(refuses_sample(sample, "u has units \"furlongs\""));
}

TEST(Reanalysis, RefusesFilesThatCannotStartTheModel) {
  EXPECT_TRUE(refuses_sample(reanalysis({.latitudes = evenly(0, 10, 10)}), "regional"));
  EXPECT_TRUE(refuses_sample(reanalysis({.latitudes = evenly(-80, 5, 33)}), "regional"));
  EXPECT_TRUE(refuses_sample(reanalysis({.longitudes = evenly(-40, 10, 12)}), "12 longitudes from -40 to 70"));
  EXPECT_TRUE(refuses_sample(reanalysis({.levels = {500}}), "too few pressure levels"));
  EXPECT_TRUE(refuses_sample(reanalysis({.levels = {10, 100, 500}}), "too few pressure levels"));
  EXPECT_TRUE(refuses_sample(reanalysis({.levels = evenly(1, 1, 20)}), "model levels"));
  EXPECT_TRUE(refuses_sample(reanalysis({.levels = {100, 500, 500, 1000}}), "repeats a level"));
  EXPECT_TRUE(refuses_sample(reanalysis({.order = {"band", "level", "latitude", "longitude"}}), "along band"));
  NetcdfSample sample = reanalysis();
  sample.remove("t");
  EXPECT_TRUE(refuses_sample(sample, "no variable holds the temperature; tried the names temperature, t,"));
}

TEST(Reanalysis, SaysHowToMarkUnknownAxes) {
  NetcdfSample sample;
  sample.dimensions = {{"level", 3}, {"y", 16}, {"x", 32}};
  sample.variables = {{"u", {"level", "y", "x"}}};
  EXPECT_TRUE(refuses_sample(sample, "name its horizontal axes lat and lon"));
}

TEST(Reanalysis, RefusesAHugeGridBeforeReadingIt) {
  NetcdfSample sample;
  sample.dimensions = {{"level", 3}, {"lat", 1000000}, {"lon", 2000000}};
  sample.variables = {{"u", {"level", "lat", "lon"}}};
  EXPECT_TRUE(refuses_sample(sample, "lat has 1000000 points; the limits are"));
}

TEST(Reanalysis, Era5GivesTheKnownStart) {
  const char* name = "data/atmosphere/era5_tl31_19590102T00.nc";
  MILLRACE_SKIP_WITHOUT_SHARED(name);
  const ColumnRequest request = whole_grid(32, 20);
  const auto columns = atmosphere::detail::read_initial_columns(shared_path(name), request, Communicator());
  // The published mean is of the truncated field; truncation of ln p changes it only at second order.
  double mean = 0;
  for (std::size_t i = 0; i < columns.surface_pressure.size(); ++i) {
    const double x = request.sin_latitudes[i / 64];
    mean += columns.surface_pressure[i] * (1 - x * x) / std::pow(32 * std::legendre(31, x), 2) / 64;
  }
  EXPECT_NEAR(mean, 1011.43e2, 5);
  EXPECT_EQ(columns.u.size(), 20U * 32 * 64);
}

}  // namespace
}  // namespace millrace::test
