#include "core/config/detail/named_tables.hpp"

#include <algorithm>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace::detail {
namespace {

constexpr std::string_view placeholder = ".NAME.";
constexpr std::size_t longest_name = 64;

std::string_view name_of(std::string_view table) { return table.substr(table.rfind('.') + 1); }

bool is_table_name(std::string_view name) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  return !name.empty() && name.size() <= longest_name && name != "NAME" && std::ranges::all_of(name, allowed);
}

}  // namespace

std::string with_table_name(std::string pattern, std::string_view name) {
  const std::size_t place = pattern.find(placeholder);
  if (place != std::string::npos) pattern.replace(place + 1, placeholder.size() - 2, name);
  return pattern;
}

std::optional<std::string> table_of(std::string_view pattern, std::string_view key) {
  const std::size_t name_begin = pattern.find(placeholder) + 1;
  const std::size_t name_end = key.find('.', name_begin);
  if (!key.starts_with(pattern.substr(0, name_begin)) || name_end == std::string_view::npos) return std::nullopt;
  return std::string(key.substr(0, name_end));
}

std::string table_of(const Schema& schema, std::string_view key, std::string_view origin) {
  for (const KeySpec& pattern : schema.keys()) {
    const std::optional<std::string> table = pattern.pattern ? table_of(pattern.name, key) : std::nullopt;
    if (!table) continue;
    if (!is_table_name(name_of(*table))) {
      throw InputError(concat(origin, ": ", cite(*table), ": give the table a name of your own, of at most ",
                              longest_name, " letters, digits and underscores"));
    }
    const auto is_declared_there = [&](const KeySpec& other) {
      return other.table.empty() && (other.name == *table || other.name.starts_with(*table + '.'));
    };
    return std::ranges::any_of(schema.keys(), is_declared_there) ? "" : *table;
  }
  return "";
}

std::vector<KeySpec> keys_of_table(const Schema& schema, const std::string& table) {
  std::vector<KeySpec> keys;
  for (const KeySpec& pattern : schema.keys()) {
    if (!pattern.pattern || table_of(pattern.name, table + '.') != table) continue;
    KeySpec& key = keys.emplace_back(pattern);
    key.name = with_table_name(pattern.name, name_of(table));
    key.alternative = with_table_name(pattern.alternative, name_of(table));
    key.pattern = false;
    key.table = table;
  }
  return keys;
}

}  // namespace millrace::detail
