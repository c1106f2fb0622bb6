#include "core/config/detail/toml_reader.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/config/detail/toml_text.hpp"
#include "core/config/detail/words.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

toml::table parse(std::string_view text, std::string_view source) {
  try {
    return toml::parse(prepare_toml(text, source));
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("{}:{}: not valid TOML: {}", source, error.source().begin.line, error.description()));
  }
}

std::string scalar_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return restore_stray_bytes(text->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  if (const auto* integer = node.as_integer()) return fmt::format("{}", integer->get());
  std::ostringstream text;
  text << toml::toml_formatter(node);
  return text.str();
}

Words words_of(const toml::node& node) {
  const toml::array* list = node.as_array();
  if (list == nullptr) return {.items = {scalar_text(node)}, .list = false};
  Words words{.items = {}, .list = true};
  for (const toml::node& item : *list) words.items.push_back(scalar_text(item));
  return words;
}

}  // namespace

std::vector<TomlEntry> read_toml(std::string_view bytes, std::string_view source) {
  const toml::table document = parse(decode_text(bytes, source), source);
  std::vector<TomlEntry> entries;
  std::vector<std::pair<std::string, const toml::table*>> pending{{"", &document}};
  while (!pending.empty()) {
    const auto [prefix, table] = std::move(pending.back());
    pending.pop_back();
    for (const auto& [name, node] : *table) {
      // No key is this long, and a table's name is copied for each of its entries.
      constexpr std::size_t longest_key = 256;
      std::string key = (prefix + std::string(name.str())).substr(0, longest_key);
      if (node.is_table()) {
        if (node.as_table()->empty()) entries.push_back({key + '.', {}, node.source().begin.line, true});
        pending.emplace_back(key + '.', node.as_table());
      } else if (node.is_array_of_tables()) {
        throw InputError(fmt::format("{}:{}: {} is a list of tables; write a table's name in single brackets", source,
                                     node.source().begin.line, cite(key)));
      } else {
        entries.push_back({std::move(key), words_of(node), node.source().begin.line});
      }
    }
  }
  std::ranges::stable_sort(entries, {}, &TomlEntry::line);
  return entries;
}

std::optional<Words> read_toml_value(std::string_view text) {
  if (text.find_first_of("\"'[") != 0) return std::nullopt;
  try {
    const toml::table document = parse(fmt::format("value = {}", text), "");
    if (document.size() != 1) return std::nullopt;
    return words_of(*document.get("value"));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace millrace::detail
