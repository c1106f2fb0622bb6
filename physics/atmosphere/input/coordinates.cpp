#include "physics/atmosphere/input/coordinates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <numeric>

#include "core/config/detail/words.hpp"
#include "physics/atmosphere/input/quantities.hpp"
#include "physics/atmosphere/input/regrid.hpp"

namespace millrace::atmosphere::detail {
namespace {

using millrace::detail::cite;
using Keywords = std::initializer_list<std::string_view>;

bool is_any(std::string_view word, Keywords choices) { return std::ranges::find(choices, word) != choices.end(); }

bool mentions(std::string_view text, Keywords parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// The variable named as the dimension, or else the only one that lies along it alone.
const NetcdfVariable* coordinate_variable(const NetcdfReader& file, const NetcdfDimension& dimension) {
  std::vector<const NetcdfVariable*> along;
  for (const NetcdfVariable& variable : file.variables()) {
    if (variable.dimensions.size() != 1 || variable.dimensions[0].name != dimension.name) continue;
    if (variable.name == dimension.name) return &variable;
    along.push_back(&variable);
  }
  return along.size() == 1 ? along.front() : nullptr;
}

/// What a file says of a dimension, all simplified.
struct Labels {
  std::string name;
  std::string units;
  std::string standard_name;
  std::string long_name;
  std::string axis;
};

Labels labels_of(const NetcdfReader& file, const NetcdfDimension& dimension) {
  const NetcdfVariable* variable = coordinate_variable(file, dimension);
  const auto attribute = [&](const char* name) {
    return variable != nullptr ? simplified(file.text(name, variable)) : "";
  };
  return {simplified(variable != nullptr ? variable->name : dimension.name), attribute("units"),
          attribute("standard_name"), attribute("long_name"), attribute("axis")};
}

std::vector<double> read_values(const NetcdfReader& file, const NetcdfDimension& dimension, std::size_t limit) {
  if (dimension.size == 0 || dimension.size > limit) {
    file.refuse(fmt::format("{} has {} points; the limits are 1 and {}", dimension.name, dimension.size, limit));
  }
  const NetcdfVariable* variable = coordinate_variable(file, dimension);
  if (variable == nullptr) file.refuse(fmt::format("no variable holds the coordinates of {}", dimension.name));
  std::vector<double> values = file.read(*variable, {0}, {dimension.size});
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    file.refuse(fmt::format("the coordinate {} has missing or NaN values", variable->name));
  }
  return values;
}

/// Of values closer than `tolerance`, one is kept.
Coordinate sorted(const NetcdfDimension& dimension, const std::vector<double>& values, double tolerance) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return values[index]; });
  Coordinate coordinate{.dimension = dimension.name, .values = {}, .indices = {}};
  for (const std::size_t index : order) {
    if (!coordinate.values.empty() && values[index] - coordinate.values.back() <= tolerance) continue;
    coordinate.values.push_back(values[index]);
    coordinate.indices.push_back(index);
  }
  return coordinate;
}

double widest_gap(const std::vector<double>& ascending) {
  double gap = 0;
  for (std::size_t i = 1; i < ascending.size(); ++i) gap = std::max(gap, ascending[i] - ascending[i - 1]);
  return gap;
}

[[noreturn]] void refuse_regional(const NetcdfReader& file, std::string_view what, const std::vector<double>& values) {
  const auto [lowest, highest] = std::ranges::minmax(values);
  file.refuse(
      fmt::format("its {} {} from {:g} to {:g} degrees do not cover the globe evenly; a regional subset cannot "
                  "start a global model",
                  values.size(), what, lowest, highest));
}

bool counts_up(const std::vector<double>& values) {
  return values.size() > 3 && values.front() == std::floor(values.front()) && widest_gap(values) == 1 &&
         values.back() - values.front() == static_cast<double>(values.size() - 1);
}

void convert_to_pascal(const NetcdfReader& file, const Labels& labels, Levels& levels) {
  constexpr double beyond_any_hectopascal = 2000;
  const Conversion guess{levels.values.back() > beyond_any_hectopascal ? 1.0 : 100.0};
  const auto conversion = labels.units.empty() ? guess : conversion_to_si(Measure::pressure, labels.units);
  if (!conversion) {
    file.refuse(fmt::format("the levels of {} are in {}; pressure or sigma levels are needed", levels.dimension,
                            cite(labels.units)));
  }
  for (double& value : levels.values) value *= conversion->factor;
  const double top = levels.values.front() / 100;
  const double bottom = levels.values.back() / 100;
  if (top <= 0 || bottom > 1200) {
    file.refuse(fmt::format("pressure levels from {:g} to {:g} hPa are implausible; check their units", top, bottom));
  }
  if (levels.values.size() < 3 || top > 500 || bottom < 850) {
    file.refuse(
        fmt::format("too few pressure levels: {} from {:g} to {:g} hPa; a start needs at least 3, reaching up "
                    "to 500 hPa and down to 850 hPa",
                    levels.values.size(), top, bottom));
  }
}

}  // namespace

bool is_time(const NetcdfReader& file, const NetcdfDimension& dimension) {
  const Labels labels = labels_of(file, dimension);
  return mentions(labels.name, {"time", "date"}) || mentions(labels.units, {"since"}) || labels.axis == "t";
}

bool is_member(const NetcdfReader& file, const NetcdfDimension& dimension) {
  const std::string name = labels_of(file, dimension).name;
  return mentions(name, {"member"}) || is_any(name, {"number", "realization"});
}

Role role_of(const NetcdfReader& file, const NetcdfDimension& dimension) {
  const auto [name, units, standard_name, long_name, axis] = labels_of(file, dimension);
  if (is_any(name, {"lat", "lats", "latitude"}) || standard_name == "latitude" ||
      is_any(units, {"degreesnorth", "degreenorth", "degreesn", "degreen"})) {
    return Role::latitude;
  }
  if (is_any(name, {"lon", "lons", "long", "longitude"}) || standard_name == "longitude" ||
      is_any(units, {"degreeseast", "degreeeast", "degreese", "degreee"})) {
    return Role::longitude;
  }
  if (mentions(name, {"lev", "pressure", "isobaric", "sigma", "hybrid"}) || axis == "z" ||
      mentions(standard_name, {"airpressure", "sigma"}) || conversion_to_si(Measure::pressure, units)) {
    return Role::level;
  }
  if (dimension.size == 1 || is_time(file, dimension) || is_member(file, dimension) ||
      is_any(name, {"expver", "step", "forecastperiod"})) {
    return Role::selection;
  }
  return Role::unknown;
}

Coordinate read_latitudes(const NetcdfReader& file, const NetcdfDimension& dimension, std::size_t limit) {
  const std::vector<double> stored = read_values(file, dimension, limit);
  Coordinate latitudes = sorted(dimension, stored, 2 * same_angle);
  const std::vector<double>& values = latitudes.values;
  if (values.size() != stored.size() || values.front() < -90 - same_angle || values.back() > 90 + same_angle) {
    file.refuse(fmt::format("{} must hold distinct latitudes from -90 to 90 degrees", dimension.name));
  }
  const double spacing = 180 / static_cast<double>(values.size());
  const double polar_gap = std::max(90 + values.front(), 90 - values.back());
  if (values.size() < 4 || polar_gap > 1.1 * spacing || widest_gap(values) > 1.5 * spacing) {
    refuse_regional(file, "latitudes", stored);
  }
  return latitudes;
}

Coordinate read_longitudes(const NetcdfReader& file, const NetcdfDimension& dimension, std::size_t limit) {
  const std::vector<double> stored = read_values(file, dimension, limit);
  std::vector<double> wrapped = stored;
  for (double& value : wrapped) {
    value = std::fmod(value, 360);
    value -= 360 * std::floor((value + same_angle) / 360);
  }
  Coordinate longitudes = sorted(dimension, wrapped, 2 * same_angle);
  const std::vector<double>& values = longitudes.values;
  const double gap = std::max(widest_gap(values), values.front() + 360 - values.back());
  if (values.size() < 8 || gap > 1.5 * 360 / static_cast<double>(values.size())) {
    refuse_regional(file, "longitudes", stored);
  }
  return longitudes;
}

Levels read_levels(const NetcdfReader& file, const NetcdfDimension& dimension) {
  const Labels labels = labels_of(file, dimension);
  const std::string description = fmt::format("{} {} {}", labels.name, labels.standard_name, labels.long_name);
  Levels levels{sorted(dimension, read_values(file, dimension, max_file_levels), 0), false};
  // For the sake of cdo, Millrace describes its own sigma levels as hybrid ones.
  if ((labels.name != "sigma" && mentions(description, {"hybrid", "modellevel"})) || counts_up(levels.values)) {
    file.refuse(
        fmt::format("{} holds model levels, which are not read; use the product on pressure levels", dimension.name));
  }
  if (levels.values.size() != dimension.size) file.refuse(fmt::format("{} repeats a level", dimension.name));
  levels.sigma = mentions(description, {"sigma"});
  if (!levels.sigma) {
    convert_to_pascal(file, labels, levels);
  } else if (levels.values.front() <= 0 || levels.values.back() > 1) {
    file.refuse(fmt::format("the sigma levels of {} must be above 0 and at most 1", dimension.name));
  }
  return levels;
}

}  // namespace millrace::atmosphere::detail
