#include "physics/potential/structures/deck.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/base/words.hpp"
#include "core/config/toml.hpp"
#include "core/error.hpp"
#include "physics/potential/structures/fields.hpp"

namespace millrace::potential::detail {

void Statement::refuse(std::string_view why) const {
  reject(why);
  throw std::logic_error("a statement was not rejected");
}

void Statement::require_count(std::size_t fewest, std::size_t most) const {
  if (values.size() >= fewest && values.size() <= most) return;
  const std::string wanted = fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most);
  refuse(fmt::format("{} takes {} {}, not {}", keyword, wanted, most == 1 ? "value" : "values", values.size()));
}

const std::string& Statement::value(std::size_t index) const {
  if (index >= values.size()) refuse(fmt::format("{} lacks a value at its end", keyword));
  return values[index];
}

std::string Statement::word(std::size_t index) const { return internal::lower_case(value(index)); }

double Statement::number(std::size_t index) const {
  const std::optional<double> found = finite_number(value(index));
  if (!found) refuse(fmt::format("{}: {} is not a number", keyword, internal::cite(values[index])));
  return *found;
}

double Statement::number(std::size_t index, std::string_view what, double lowest, double highest) const {
  const double found = number(index);
  if (found < lowest || found > highest) refuse(fmt::format("{} must be from {:g} to {:g}", what, lowest, highest));
  return found;
}

std::int64_t Statement::whole(std::size_t index, std::string_view what, double lowest, double highest) const {
  const double found = number(index);
  if (found < lowest || found > highest || found != std::floor(found)) {
    refuse(fmt::format("{} must be a whole number from {:g} to {:g}", what, lowest, highest));
  }
  return static_cast<std::int64_t>(found);
}

std::string Statement::text() const { return fmt::format("{}", fmt::join(values, " ")); }

std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string_view> fields;
  split_fields(text, fields);
  return {fields.begin(), fields.end()};
}

std::vector<Statement> statements_of(std::string_view contents, const std::filesystem::path& file) {
  std::vector<Statement> statements;
  std::istringstream text(internal::decode_text(contents, file.string()));
  std::size_t number = 0;
  for (std::string line; std::getline(text, line);) {
    ++number;
    const std::vector<std::string> words = words_of(line.substr(0, line.find('#')));
    if (words.empty()) continue;
    const auto reject = [file, number](std::string_view why) {
      throw InputError(fmt::format("{}:{}: {}", file.string(), number, why));
    };
    statements.push_back({internal::lower_case(words[0]), {words.begin() + 1, words.end()}, reject, number});
  }
  return statements;
}

bool is_deck(std::string_view contents, const std::filesystem::path& file, std::string_view keyword) {
  const std::string ending = internal::lower_case(file.extension().string());
  if (ending == ".toml" || ending == ".in") return ending == ".in";
  return std::ranges::any_of(statements_of(contents, file), [&](const Statement& statement) {
    return statement.keyword == keyword && !statement.values.empty() && !statement.values[0].starts_with('=');
  });
}

}  // namespace millrace::potential::detail
