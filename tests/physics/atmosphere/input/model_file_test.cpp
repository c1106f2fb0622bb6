#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/physics/atmosphere/input/samples.hpp"
#include "tests/support/shared_data.hpp"
#include "tests/support/temporary_folder.hpp"

namespace millrace::test {
namespace {

using atmosphere::detail::FileSettings;

FileSettings inspect(const NetcdfSample& sample) {
  const TemporaryFolder folder;
  return atmosphere::detail::inspect_initial_file(sample.write(folder / "start.nc"), Communicator());
}

InitialColumns exact(const ColumnRequest& request) {
  return {on_layers(request, analytic::u), on_layers(request, analytic::v), on_layers(request, analytic::temperature),
          on_surface(request, analytic::sea_level_pressure), on_surface(request, analytic::bump)};
}

NetcdfSample shallow_water() {
  NetcdfSample sample = model_output();
  for (const char* name : {"u", "v", "temperature", "surface_pressure", "sigma"}) sample.remove(name);
  add_field(sample, "u", {"time", "lat", "lon"}, "m s-1", analytic::bump);
  add_field(sample, "v", {"time", "lat", "lon"}, "m s-1", analytic::v);
  add_field(sample, "depth", {"time", "lat", "lon"}, "m", analytic::sea_level_pressure);
  sample.attributes = {{"equations", "shallow_water"}, {"reference_geopotential", Numbers{9e5}}};
  return sample;
}

TEST(ModelFile, PassesThroughExactly) {
  EXPECT_EQ(largest_difference(read(model_output()), exact(whole_grid(16, 4))), 0);
}

TEST(ModelFile, PassesThroughExactlyWithRespelledCoordinates) {
  Numbers latitudes = gauss_latitudes(16);
  std::ranges::reverse(latitudes);
  Numbers longitudes = evenly(0, 11.25, 32);
  std::rotate(longitudes.begin(), longitudes.begin() + 16, longitudes.end());
  NetcdfSample sample = model_output(latitudes, longitudes);
  sample["lon"].values = evenly(-180, 11.25, 32);
  ColumnRequest request = whole_grid(16, 4);
  sample["sigma"].values = request.sigma = {0.1, 0.3, 0.7, 0.9};
  for (const char* name : {"lat", "lon", "sigma"}) sample[name].type = NC_FLOAT;
  EXPECT_EQ(largest_difference(read(sample, request), exact(whole_grid(16, 4))), 0);
}

TEST(ModelFile, OtherLayersAreInterpolatedInLogSigmaAndHeldOutside) {
  const ColumnRequest request = whole_grid(16, 11);
  const Numbers expected = on_layers(request, [](Place at) {
    return analytic::temperature({at.lat, at.lon, std::clamp(at.level, 125.0, 875.0)});
  });
  EXPECT_LT(largest_difference(read(model_output(), request).scalar, expected), 1e-12);
}

TEST(ModelFile, TellsItsSettingsUnlessTheyAreStale) {
  NetcdfSample sample = model_output();
  const FileSettings settings = inspect(sample);
  EXPECT_EQ(settings.equations, "primitive");
  EXPECT_EQ(settings.truncation, 10);
  EXPECT_EQ(settings.longitudes, 32);
  EXPECT_EQ(settings.sigma_interfaces, evenly(0, 0.25, 5));
  EXPECT_EQ(settings.reference_temperature, (Numbers{220, 240, 260, 280}));
  sample.attributes["sigma_interfaces"] = evenly(0, 0.125, 9);
  sample.attributes["truncation"] = Numbers{85};
  EXPECT_TRUE(inspect(sample).sigma_interfaces.empty());
  EXPECT_FALSE(inspect(sample).truncation);
  EXPECT_FALSE(inspect(reanalysis()).equations);
}

TEST(ModelFile, ShallowWaterStartsOnlyShallowWater) {
  ColumnRequest request = whole_grid(16, 1);
  request.shallow_water = true;
  const InitialColumns columns = read(shallow_water(), request);
  EXPECT_EQ(columns.scalar, on_surface(request, analytic::sea_level_pressure));
  EXPECT_TRUE(columns.surface_pressure.empty());
  EXPECT_EQ(inspect(shallow_water()).equations, "shallow_water");
  EXPECT_EQ(inspect(shallow_water()).reference_geopotential, 9e5);
  EXPECT_TRUE(refuses_sample(shallow_water(), "use equations=shallow_water"));
  EXPECT_TRUE(refuses([&] { read(model_output(), request); }, "use equations=primitive"));
}

TEST(ModelFile, RefusesGapsAndEmptyFiles) {
  NetcdfSample sample = model_output();
  sample["v"].values[3 * 512] = NAN;
  EXPECT_TRUE(refuses_sample(sample, "v at sigma 0.875, latitude -81.65, longitude 0 is NaN"));
  sample = model_output();
  for (const char* name : {"time", "u", "v", "temperature", "surface_pressure"}) sample[name].values.clear();
  EXPECT_TRUE(refuses_sample(sample, "no records"));
}

TEST(ModelFile, ReadsAReferenceRun) {
  const char* name = "reference/atmosphere/jw_t21l8.nc";
  MILLRACE_SKIP_WITHOUT_SHARED(name);
  EXPECT_EQ(atmosphere::detail::inspect_initial_file(shared_path(name), Communicator()).truncation, 21);
  const auto columns = atmosphere::detail::read_initial_columns(shared_path(name), whole_grid(32, 8), Communicator());
  // The baroclinic wave starts from a uniform surface pressure and a jet of at most 35 m/s.
  EXPECT_LT(largest_difference(columns.surface_pressure, Numbers(2048, 1e5)), 1e-4);
  EXPECT_NEAR(std::ranges::max(columns.u), 35, 1);
}

}  // namespace
}  // namespace millrace::test
