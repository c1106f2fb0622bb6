#include "core/driver/detail/output_contents.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/build_config.hpp"
#include "core/config/detail/words.hpp"

namespace millrace::detail {
namespace {

RecordVariable variable_of(const StoredField& field, ElementType real_type) {
  const FieldInfo& info = field.info;
  const bool is_real = field.array.type == ElementType::float32 || field.array.type == ElementType::float64;
  RecordVariable variable{.name = info.name,
                          .type = is_real ? real_type : field.array.type,
                          .per_record = info.output == Output::every_record};
  for (const Axis& axis : info.axes) variable.dimensions.push_back(axis.dimension);
  if (!info.units.empty()) variable.attributes.push_back({"units", info.units});
  if (!info.long_name.empty()) variable.attributes.push_back({"long_name", info.long_name});
  if (!info.standard_name.empty()) variable.attributes.push_back({"standard_name", info.standard_name});
  variable.attributes.insert(variable.attributes.end(), info.attributes.begin(), info.attributes.end());
  return variable;
}

}  // namespace

OutputContents OutputContents::of(const State& state) {
  OutputContents contents{state.dimensions(), state.fields(), {}, state.attributes()};
  std::erase_if(contents.fields, [](const StoredField& field) { return field.info.output == Output::none; });
  return contents;
}

std::vector<std::string> chosen_variables(const Config& config, const std::string& key,
                                          const std::vector<std::string>& offered) {
  std::vector<std::string> chosen;
  if (!config.has(key)) return chosen;
  for (const std::string& name : config.texts(key)) {
    if (std::ranges::count(offered, name) == 0) {
      config.reject(key,
                    fmt::format("there is no variable {} here; there are {}", cite(name), fmt::join(offered, ", ")));
    }
    if (std::ranges::count(chosen, name) == 0) chosen.push_back(name);
  }
  return chosen;
}

OutputContents chosen_contents(const State& state, const Config& config, const OutputFile& file) {
  OutputContents contents = OutputContents::of(state);
  std::vector<std::string> offered;
  for (const StoredField& field : contents.fields) offered.push_back(field.info.name);
  const std::vector<std::string> chosen = chosen_variables(config, file.table + ".variables", offered);
  if (chosen.empty()) return contents;
  std::erase_if(contents.fields, [&](const auto& field) { return std::ranges::count(chosen, field.info.name) == 0; });
  return contents;
}

RecordLayout layout_of(const Invocation& call, const OutputFile& file, const OutputContents& contents) {
  const std::string precision = file.table + ".precision";
  const bool single = call.config.text(call.config.has(precision) ? precision : "output.precision") == "single";
  RecordLayout layout{.constants = contents.constants,
                      .compression = static_cast<int>(call.config.integer(file.table + ".compression"))};
  if (!contents.start_date.empty()) {
    layout.time_units = "seconds since " + contents.start_date;
    layout.calendar = contents.calendar;
  }
  std::set<std::string> used;
  for (const StoredField& field : contents.fields) {
    layout.variables.push_back(variable_of(field, single ? ElementType::float32 : ElementType::float64));
    for (const Axis& axis : field.info.axes) used.insert(axis.dimension);
  }
  for (const RecordConstant& constant : contents.constants)
    used.insert(constant.dimensions.begin(), constant.dimensions.end());
  for (const Dimension& dimension : contents.dimensions) {
    if (used.contains(dimension.name) || !dimension.coordinates.empty()) layout.dimensions.push_back(dimension);
  }
  if (file.means) {
    layout.dimensions.push_back({"bnds", 2});
    layout.variables.push_back({time_bounds_name, {"bnds"}, ElementType::float64});
    layout.time_attributes = {{"bounds", time_bounds_name}};
  }
  layout.attributes = {{"source", call.app + " " MILLRACE_VERSION},
                       {"millrace_version", std::string(MILLRACE_VERSION)},
                       {"millrace_settings", call.config.to_toml()}};
  layout.attributes.insert(layout.attributes.end(), contents.attributes.begin(), contents.attributes.end());
  return layout;
}

}  // namespace millrace::detail
