#include <gtest/gtest.h>

#include <cmath>

#include "tests/physics/atmosphere/input/samples.hpp"
#include "tests/support/temporary_folder.hpp"

namespace millrace::test {
namespace {

using atmosphere::detail::inspect_initial_file;
using atmosphere::detail::read_initial_columns;

/// Each rank has its own folder, so the file exists for rank 0 only.
class Ranks : public testing::Test {
 protected:
  std::filesystem::path write(const NetcdfSample& sample) const {
    return comm_.rank() == 0 ? sample.write(folder_ / "start.nc") : folder_ / "start.nc";
  }

  Communicator comm_ = Communicator::world();
  TemporaryFolder folder_;
};

TEST_F(Ranks, EachGetsItsColumns) {
  ColumnRequest request = whole_grid(16, 4);
  request.rows = {15 - comm_.rank(), comm_.rank()};
  request.first_longitude = 3 * comm_.rank();
  request.longitude_count = 5 + comm_.rank();
  if (comm_.rank() == 1) request.rows.clear();
  const InitialColumns columns = read_initial_columns(write(model_output()), request, comm_);
  EXPECT_EQ(columns.u, on_layers(request, analytic::u));
  EXPECT_EQ(columns.scalar, on_layers(request, analytic::temperature));
  EXPECT_EQ(columns.surface_geopotential, on_surface(request, analytic::bump));
  EXPECT_EQ(largest_difference(read_initial_columns(write(reanalysis()), request, comm_), read(reanalysis(), request)),
            0);
}

TEST_F(Ranks, AllLearnTheSettings) {
  const auto settings = inspect_initial_file(write(model_output()), comm_);
  EXPECT_EQ(settings.equations, "primitive");
  EXPECT_EQ(settings.truncation, 10);
  EXPECT_EQ(settings.sigma_interfaces.size(), 5U);
  EXPECT_FALSE(settings.reference_geopotential);
}

TEST_F(Ranks, AllGetTheError) {
  EXPECT_TRUE(refuses([&] { inspect_initial_file(folder_ / "absent.nc", comm_); }, "cannot open"));
  NetcdfSample sample = reanalysis();
  sample["t"].values[600] = NAN;
  EXPECT_TRUE(refuses([&] { read_initial_columns(write(sample), whole_grid(16, 4), comm_); }, "t at 100 hPa"));
}

}  // namespace
}  // namespace millrace::test
