#include "physics/potential/fit/dataset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/config/detail/words.hpp"
#include "core/driver/detail/console.hpp"
#include "core/error.hpp"
#include "core/io/detail/csv_text.hpp"
#include "core/random.hpp"
#include "physics/potential/table/cells.hpp"

namespace millrace::potential::detail {
namespace {

using millrace::detail::cite;
using millrace::detail::notice;

Table read_table(const Config& config, const char* key) {
  Table table = read_csv(config.path(key), decimal_setting(config));
  for (const std::string& note : table.notes) notice(note);
  return table;
}

/// Variances must not overflow.
const Column& usable(const Table& table, const std::string& name, const char* role) {
  constexpr double largest = 1e140;
  const Column& column = table.require(name, role);
  for (const double value : column.values) {
    if (std::abs(value) <= largest) continue;
    throw InputError(fmt::format("{}: column {} holds {}; the limit is {}", table.source, cite(name), value, largest));
  }
  return column;
}

std::string target_name(const Table& table, const Config& config) {
  if (config.has("data.target")) return std::string(millrace::detail::trim(config.text("data.target")));
  const auto last = std::find_if(table.columns.rbegin(), table.columns.rend(),
                                 [](const Column& column) { return column.has_numbers; });
  return last != table.columns.rend() ? last->name : table.columns.back().name;
}

std::vector<std::string> input_names(const Table& table, const Config& config, const Column& target) {
  std::vector<std::string> names;
  if (config.has("data.inputs")) {
    if (!split_cells(config.text("data.inputs"), ',', names)) config.reject("data.inputs", "a quote is never closed");
    return names;
  }
  for (const Column& column : table.columns) {
    if (&column == &target) continue;
    if (column.has_numbers && !column.name.empty()) {
      names.push_back(column.name);
    } else if (column.has_numbers || !column.name.empty()) {
      notice(column.has_numbers ? "a column without a name is not an input"
                                : fmt::format("column {} has no numbers, and is not an input", cite(column.name)));
    }
  }
  if (names.empty())
    throw InputError(fmt::format("{}: it has no named column of numbers but the target", table.source));
  return names;
}

/// Relative to the first value, so that a constant has no spread at all.
template <class ValueAt>
Variable moments(std::size_t count, const ValueAt& value_at) {
  const double origin = value_at(0);
  double shift = 0;
  double squares = 0;
  for (std::size_t i = 0; i < count; ++i) shift += value_at(i) - origin;
  shift /= static_cast<double>(count);
  for (std::size_t i = 0; i < count; ++i) squares += std::pow(value_at(i) - origin - shift, 2);
  return {"", origin + shift, std::sqrt(squares / static_cast<double>(count))};
}

}  // namespace

Dataset training_dataset(const Config& config) {
  const std::optional<MorseCurve> morse = morse_setting(config);
  const Table table = morse ? morse->table(config.integer("data.points")) : read_table(config, "data.train");
  const Column& target = usable(table, target_name(table, config), "data.target");
  Dataset data{{}, target};
  for (const std::string& name : input_names(table, config, target)) {
    const Column& input = usable(table, name, "data.inputs");
    if (&input == &target) config.reject("data.inputs", fmt::format("{} is the target", cite(name)));
    data.inputs.push_back(input);
  }
  return data;
}

Dataset dataset_for(const MlpModel& model, const Config& config) {
  const Table table = read_table(config, "input");
  Dataset data;
  for (const Variable& input : model.inputs) data.inputs.push_back(usable(table, input.name, "an input of the model"));
  if (const Column* target = table.find(model.target.name); target != nullptr && target->has_numbers) {
    if (target->fault.empty()) {
      data.target = *target;
    } else {
      notice("the predictions are not compared with the target: " + target->fault);
    }
  }
  return data;
}

std::vector<int> shuffled_rows(int rows, std::uint64_t seed) {
  std::vector<int> order(rows);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 1; i < rows; ++i) {
    std::swap(order[i], order[static_cast<int>(millrace::detail::uniform_at(seed, i) * (i + 1))]);
  }
  return order;
}

Variable standardise(const Column& column, const std::vector<int>& order, int count) {
  const Variable found = moments(count, [&](std::size_t i) { return column.values[order[i]]; });
  return {column.name, found.mean, found.scale > 0 ? found.scale : 1};
}

double standard_deviation(const std::vector<double>& values) {
  return moments(values.size(), [&](std::size_t i) { return values[i]; }).scale;
}

std::vector<double> network_inputs(const MlpModel& model, const Dataset& data, const std::vector<int>& order) {
  std::vector<double> inputs;
  inputs.reserve(order.size() * data.inputs.size());
  for (const int row : order) {
    for (std::size_t i = 0; i < data.inputs.size(); ++i) {
      inputs.push_back((data.inputs[i].values[row] - model.inputs[i].mean) / model.inputs[i].scale);
    }
  }
  return inputs;
}

std::string prediction_table(const Dataset& data, const std::vector<double>& predicted,
                             const std::vector<const char*>& sets) {
  std::vector<const Column*> columns;
  for (const Column& input : data.inputs) columns.push_back(&input);
  if (!data.target.values.empty()) columns.push_back(&data.target);
  std::vector<std::string> names(columns.size());
  std::transform(columns.begin(), columns.end(), names.begin(), [](const Column* column) { return column->name; });
  const auto add_name = [&](std::string name) {
    while (std::find(names.begin(), names.end(), name) != names.end()) name += '_';
    names.push_back(name);
  };
  add_name("predicted");
  if (!sets.empty()) add_name("set");
  std::string text = millrace::detail::csv_header(names);
  for (std::size_t row = 0; row < predicted.size(); ++row) {
    for (const Column* column : columns) {
      millrace::detail::append_number(text, column->values[row]);
      text += ',';
    }
    millrace::detail::append_number(text, predicted[row]);
    if (!sets.empty()) (text += ',') += sets[row];
    text += '\n';
  }
  return text;
}

}  // namespace millrace::potential::detail
