#include "tests/physics/atmosphere/input/samples.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/support/temporary_folder.hpp"

namespace millrace::test {
namespace {

constexpr double degree = std::numbers::pi / 180;
constexpr double gas_constant = 1004.0 * 2 / 7;

}  // namespace

namespace analytic {

double bump(Place at) {
  return std::cos(at.lat * degree) * std::sin(at.lon * degree) + 0.5 * std::sin(at.lat * degree);
}

double u(Place at) {
  return 10 * std::sin(at.lat * degree) * std::cos(at.lon * degree) -
         8 * std::cos(at.lat * degree) * std::log(at.level / 1000);
}

double v(Place at) { return -10 * std::sin(at.lon * degree); }

double temperature(Place at) { return 285 + 10 * bump(at) + 20 * std::log(at.level / 1000); }

double sea_level_pressure(Place at) { return 1e5 + 1500 * bump(at); }

double geopotential(Place at) {
  const double base = temperature({at.lat, at.lon, 1000});
  const double thickness = (base + temperature(at)) / 2 * std::log(1000 / at.level);
  return gas_constant * (base * std::log(sea_level_pressure(at) / 1e5) + thickness);
}

}  // namespace analytic

Numbers evenly(double first, double step, int count) {
  Numbers values(count);
  for (int i = 0; i < count; ++i) values[i] = first + step * i;
  return values;
}

Numbers gauss_latitudes(int count) {
  Numbers latitudes(count);
  for (int j = 0; j < count; ++j) {
    double x = -std::cos(std::numbers::pi * (j + 0.75) / (count + 0.5));
    for (int newton = 0; newton < 6; ++newton) {
      const double value = std::legendre(count, x);
      x -= value * (x * x - 1) / (count * (x * value - std::legendre(count - 1, x)));
    }
    latitudes[j] = std::asin(x) / degree;
  }
  return latitudes;
}

ColumnRequest whole_grid(int latitudes, int layers) {
  ColumnRequest request;
  for (const double latitude : gauss_latitudes(latitudes)) {
    request.rows.push_back(static_cast<int>(request.rows.size()));
    request.sin_latitudes.push_back(std::sin(latitude * degree));
  }
  request.longitudes = request.longitude_count = 2 * latitudes;
  request.sigma = evenly(0.5 / layers, 1.0 / layers, layers);
  request.gas_constant = gas_constant;
  request.gravity = 9.80616;
  return request;
}

NetcdfSample::Variable& add_field(NetcdfSample& sample, const std::string& name,
                                  const std::vector<std::string>& dimensions, const std::string& units,
                                  const Formula& formula) {
  struct Point {
    Place place;
    bool first_record = true;
  };
  std::vector<Point> points(1);
  for (const std::string& dimension : dimensions) {
    const Numbers& coordinates = sample[dimension].values;
    std::vector<Point> refined;
    for (const Point& outer : points) {
      for (const double coordinate : coordinates) {
        Point& point = refined.emplace_back(outer);
        if (dimension.starts_with("lat")) {
          point.place.lat = coordinate;
        } else if (dimension.starts_with("lon")) {
          point.place.lon = coordinate;
        } else if (dimension == "sigma") {
          point.place.level = 1000 * coordinate;
        } else if (sample[dimension].attributes.contains("positive")) {
          point.place.level = coordinate;
        } else if (coordinate != coordinates.front()) {
          point.first_record = false;
        }
      }
    }
    points = std::move(refined);
  }
  Numbers values(points.size());
  std::ranges::transform(points, values.begin(),
                         [&](Point at) { return formula(at.place) + (at.first_record ? 0 : 7); });
  return sample.variables.emplace_back(NetcdfSample::Variable{name, dimensions, values, {{"units", units}}});
}

NetcdfSample reanalysis(const ReanalysisLayout& layout) {
  NetcdfSample sample;
  sample.add_axis("latitude", layout.latitudes);
  sample.add_axis("longitude", layout.longitudes);
  sample.add_axis(layout.level_name, layout.levels, {{"positive", "down"}});
  for (const std::string& name : layout.order) {
    if (!sample.dimensions.contains(name)) sample.add_axis(name, {1, 5});
  }
  add_field(sample, "u", layout.order, "m s**-1", analytic::u);
  add_field(sample, "v", layout.order, "m s**-1", analytic::v);
  add_field(sample, "t", layout.order, "K", analytic::temperature);
  add_field(sample, "z", layout.order, "m**2 s**-2", analytic::geopotential);
  return sample;
}

NetcdfSample model_output(const Numbers& latitudes, const Numbers& longitudes) {
  NetcdfSample sample;
  sample.unlimited = "time";
  sample.add_axis("time", {0, 1800}, {{"units", "seconds since 2000-01-01"}});
  sample.add_axis("sigma", evenly(0.125, 0.25, 4), {{"units", "1"}});
  sample.add_axis("lat", latitudes, {{"units", "degrees_north"}});
  sample.add_axis("lon", longitudes, {{"units", "degrees_east"}});
  const std::vector<std::string> order{"time", "sigma", "lat", "lon"};
  add_field(sample, "u", order, "m s-1", analytic::u);
  add_field(sample, "v", order, "m s-1", analytic::v);
  add_field(sample, "temperature", order, "K", analytic::temperature);
  add_field(sample, "surface_pressure", {"time", "lat", "lon"}, "Pa", analytic::sea_level_pressure);
  add_field(sample, "surface_geopotential", {"lat", "lon"}, "m2 s-2", analytic::bump);
  sample.attributes = {{"equations", "primitive"},
                       {"truncation", Numbers{10}},
                       {"sigma_interfaces", evenly(0, 0.25, 5)},
                       {"reference_temperature", Numbers{220, 240, 260, 280}}};
  return sample;
}

InitialColumns read(const NetcdfSample& sample, const ColumnRequest& request) {
  const TemporaryFolder folder;
  return atmosphere::detail::read_initial_columns(sample.write(folder / "start.nc"), request, Communicator());
}

testing::AssertionResult refuses_sample(const NetcdfSample& sample, std::string_view expected) {
  return refuses([&] { read(sample); }, expected);
}

Numbers on_layers(const ColumnRequest& request, const Formula& formula) {
  const Numbers latitudes = gauss_latitudes(static_cast<int>(request.sin_latitudes.size()));
  Numbers values;
  for (const double sigma : request.sigma) {
    for (const int row : request.rows) {
      for (int i = request.first_longitude; i < request.first_longitude + request.longitude_count; ++i) {
        values.push_back(formula({latitudes[row], 360.0 * i / request.longitudes, 1000 * sigma}));
      }
    }
  }
  return values;
}

Numbers on_surface(ColumnRequest request, const Formula& formula) {
  request.sigma = {1};
  return on_layers(request, formula);
}

double largest_difference(const Numbers& a, const Numbers& b) {
  if (a.size() != b.size()) return INFINITY;
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i] - b[i])) return INFINITY;
    largest = std::max(largest, std::abs(a[i] - b[i]));
  }
  return largest;
}

double largest_difference(const InitialColumns& a, const InitialColumns& b) {
  return std::max({largest_difference(a.u, b.u), largest_difference(a.v, b.v), largest_difference(a.scalar, b.scalar),
                   largest_difference(a.surface_pressure, b.surface_pressure) / 100,
                   largest_difference(a.surface_geopotential, b.surface_geopotential)});
}

}  // namespace millrace::test
