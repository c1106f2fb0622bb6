#include "core/config/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>

#include "core/base/clock.hpp"
#include "core/base/words.hpp"
#include "core/config/toml.hpp"
#include "core/config/values.hpp"
#include "core/error.hpp"

namespace millrace {
namespace {

using internal::KeySpec;
using internal::KeyType;
using internal::Value;

constexpr std::string_view command_line_origin = "command line";

const KeySpec& users_key(const Schema& schema, std::string_view name, std::string_view origin) {
  if (const KeySpec* key = schema.find(name)) return *key;
  std::vector<std::string> names;
  std::vector<std::string> members;
  for (const KeySpec& key : schema.keys()) {
    if (key.pattern && internal::table_of(key.name, name)) continue;  // Its table has the keys to suggest.
    names.push_back(key.name);
    if (key.name.starts_with(fmt::format("{}.", name))) members.push_back(key.name);
  }
  std::string advice = members.size() > 1 ? fmt::format("; did you mean one of {}?", fmt::join(members, ", "))
                                          : internal::suggestion(name, members.empty() ? names : members);
  if (advice.empty()) advice = "; --help lists the keys";
  throw InputError(fmt::format("{}: unknown key {}{}", origin, internal::cite(name), advice));
}

/// What a shell leaves of ["a", "b"], or a,b.
internal::Words split_at_commas(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  internal::Words words{.items = {}, .list = true};
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    words.items.emplace_back(internal::trim(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return words;
}

/// The shell has removed one level of quotes, so whatever is not a quoted string or a list is one word, as it stands.
internal::Words command_line_words(const KeySpec& key, std::string_view text) {
  if (text.empty()) {
    throw InputError(
        fmt::format("{}: {}= has no value{}", command_line_origin, key.name,
                    key.type == KeyType::path ? fmt::format("; for no file, write '{}=\"\"'", key.name) : ""));
  }
  if (auto words = internal::read_toml_value(text)) return *std::move(words);
  if (key.type == KeyType::texts || (key.type == KeyType::paths && text.starts_with('['))) return split_at_commas(text);
  return {.items = {std::string(text)}, .list = false};
}

bool names_no_file(const KeySpec& key, const Value& value) {
  return key.type == KeyType::path && std::get<std::string>(value).empty();
}

/// Also of a named table that has not been opened. An unknown key is nobody's to leave out.
KeySpec stored_key(const Schema& schema, const std::string& name, std::string_view origin) {
  if (const KeySpec* known = schema.find(name)) return *known;
  const std::string table = internal::table_of(schema, name, origin);
  for (KeySpec& key : table.empty() ? std::vector<KeySpec>() : internal::keys_of_table(schema, table)) {
    if (key.name == name) return std::move(key);
  }
  KeySpec unknown;
  unknown.name = name;
  return unknown;
}

/// Tables with a length of their own are stages, which follow each other. Those that are asked for after all the stored
/// ones only lengthen the run.
std::set<std::string> appended_stages(const Schema& schema, std::span<const std::string> asked,
                                      std::span<const std::string> stored) {
  const auto is_stage = [&](const std::string& table) { return schema.find(table + ".time.steps") != nullptr; };
  std::set<std::string> appended;
  if (std::ranges::none_of(stored, is_stage)) return appended;
  for (const std::string& table : asked) {
    if (!is_stage(table)) continue;
    appended.insert(table);
    if (std::ranges::find(stored, table) != stored.end()) appended.clear();
  }
  return appended;
}

void relocate(const KeySpec& key, Value& value, const Config::Inheritance& how) {
  const auto move = [&](std::string& file) { file = file.empty() ? file : how.place(key, file).string(); };
  if (key.type == KeyType::path) move(std::get<std::string>(value));
  if (key.type == KeyType::paths) std::ranges::for_each(std::get<std::vector<std::string>>(value), move);
}

}  // namespace

Config::Config(Schema schema) : schema_(std::move(schema)) {
  for (const KeySpec& key : schema_.keys()) {
    if (!key.pattern) store_default(key);
  }
}

void Config::store_default(const KeySpec& key) {
  if (!key.fallback) return;
  try {
    store(key, {internal::parse_value(key, internal::to_words(*key.fallback), {}, "default"), "default", declared});
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
}

void Config::open_table_of(std::string_view key, std::string_view origin, Source source) {
  const KeySpec* known = schema_.find(key);
  const std::string table =
      known != nullptr && !known->pattern ? known->table : internal::table_of(schema_, key, origin);
  if (table.empty()) return;
  if (std::ranges::find(tables_, table) == tables_.end()) {
    if (tables_.size() == internal::max_tables) {
      throw InputError(fmt::format("{}: there can be at most {} named tables", origin, internal::max_tables));
    }
    for (KeySpec& made : internal::keys_of_table(schema_, table)) store_default(schema_.add(std::move(made)));
    tables_.push_back(table);
  }
  const auto place = std::ranges::find(tables_, table);
  const auto first_unstored = tables_.begin() + static_cast<std::ptrdiff_t>(stored_tables_);
  if (source != checkpoint_file || place < first_unstored) return;
  std::rotate(first_unstored, place, place + 1);
  ++stored_tables_;
}

void Config::read_case(std::string_view contents, const std::filesystem::path& file) {
  read_document(contents, file, case_file);
}

void Config::read_assignments(const std::vector<std::string>& assignments) {
  for (const std::string_view assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) {
      throw InputError(
          fmt::format("{}: {} is not of the form key=value", command_line_origin, internal::cite(assignment)));
    }
    const std::string_view name = internal::trim(assignment.substr(0, equals));
    open_table_of(name, command_line_origin, command_line);
    const KeySpec& key = users_key(schema_, name, command_line_origin);
    const internal::Words words = command_line_words(key, internal::trim(assignment.substr(equals + 1)));
    store(key,
          {internal::parse_value(key, words, {}, command_line_origin), std::string(command_line_origin), command_line});
  }
}

std::vector<Config::Change> Config::inherit(std::string_view stored, const std::filesystem::path& checkpoint) {
  return inherit(stored, checkpoint, {});
}

std::vector<Config::Change> Config::inherit(std::string_view stored, const std::filesystem::path& checkpoint,
                                            const Inheritance& how) {
  const std::vector<std::string> asked = tables_;
  read_document(stored, checkpoint, checkpoint_file, &how);
  const std::set<std::string> appended = appended_stages(schema_, asked, std::span(tables_).first(stored_tables_));
  std::vector<Change> changes;
  for (const KeySpec& key : schema_.keys()) {
    const Entry* requested = lookup(key);
    if (key.operational || requested == nullptr || requested->source >= checkpoint_file) continue;
    if (appended.contains(key.table)) continue;
    const auto table = std::ranges::find(tables_, key.table);
    const bool new_table =
        table != tables_.end() && static_cast<std::size_t>(table - tables_.begin()) >= stored_tables_;
    const Entry* before = new_table ? nullptr : lookup(key, checkpoint_file);
    if (before != nullptr ? internal::same_value(key, before->value, requested->value)
                          : names_no_file(key, requested->value)) {
      continue;
    }
    changes.push_back({key.name, before != nullptr ? internal::format_value(before->value) : "unset",
                       internal::format_value(requested->value)});
  }
  return changes;
}

void Config::set_default(std::string_view key, const Value& value) {
  const KeySpec& declared_key = spec(key);
  if (given(key) || (!declared_key.alternative.empty() && given(declared_key.alternative))) return;
  const std::string origin = "default for these settings";
  layers_[derived].erase(declared_key.alternative);
  store(declared_key, {internal::parse_value(declared_key, internal::to_words(value), {}, origin), origin, derived});
}

bool Config::has(std::string_view key) const {
  const Entry* entry = lookup(spec(key));
  return entry != nullptr && !names_no_file(spec(key), entry->value);
}

bool Config::given(std::string_view key) const {
  const Entry* entry = lookup(spec(key));
  return entry != nullptr && entry->source < derived;
}

bool Config::boolean(std::string_view key) const { return std::get<bool>(value(key, KeyType::boolean)); }

std::int64_t Config::integer(std::string_view key) const {
  return std::get<std::int64_t>(value(key, KeyType::integer));
}

double Config::real(std::string_view key) const { return std::get<double>(value(key, KeyType::real)); }

double Config::duration(std::string_view key) const {
  const int count = months(key);
  return count > 0 ? count * internal::mean_month : std::get<double>(value(key, KeyType::duration));
}

int Config::months(std::string_view key) const {
  const auto* text = std::get_if<std::string>(&value(key, KeyType::duration));
  return text != nullptr ? internal::parse_months(*text).value_or(0) : 0;
}

std::string Config::text(std::string_view key) const {
  return std::get<std::string>(value(key, spec(key).type == KeyType::choice ? KeyType::choice : KeyType::text));
}

std::filesystem::path Config::path(std::string_view key) const {
  return std::get<std::string>(value(key, KeyType::path));
}

std::vector<double> Config::reals(std::string_view key) const {
  return std::get<std::vector<double>>(value(key, KeyType::reals));
}

std::vector<std::int64_t> Config::integers(std::string_view key) const {
  return std::get<std::vector<std::int64_t>>(value(key, KeyType::integers));
}

std::vector<std::string> Config::texts(std::string_view key) const {
  return std::get<std::vector<std::string>>(value(key, KeyType::texts));
}

std::vector<std::filesystem::path> Config::paths(std::string_view key) const {
  const auto& names = std::get<std::vector<std::string>>(value(key, KeyType::paths));
  return {names.begin(), names.end()};
}

std::vector<std::string> Config::tables(std::string_view family) const {
  std::vector<std::string> names;
  for (const std::string& table : tables_) {
    const std::size_t dot = table.rfind('.');
    if (std::string_view(table).substr(0, dot) == family) names.push_back(table.substr(dot + 1));
  }
  return names;
}

void Config::reject(std::string_view key, std::string_view why) const {
  const Entry* entry = lookup(spec(key));
  if (entry == nullptr) throw InputError(fmt::format("{}: {}", key, why));
  constexpr std::size_t longest_list = 80;
  std::string shown = internal::format_value(entry->value);
  if (shown.starts_with('[') && shown.size() > longest_list)
    shown = shown.substr(0, shown.rfind(' ', longest_list)) + " ...]";
  throw InputError(fmt::format("{}: {} = {}: {}", entry->origin, key, shown, why));
}

void Config::reject_if_changed(std::string_view key, std::string_view why) const {
  const bool is_family = key.ends_with('.');
  if (!is_family) static_cast<void>(spec(key));
  for (const KeySpec& one : schema_.keys()) {
    if (one.pattern || !(is_family ? one.name.starts_with(key) : one.name == key)) continue;
    const Entry* requested = lookup(one);
    if (requested == nullptr || requested->source >= checkpoint_file || names_no_file(one, requested->value)) continue;
    const auto equals_that_of = [&](Source source) {
      const auto found = layers_.at(source).find(one.name);
      return found != layers_.at(source).end() && internal::same_value(one, found->second.value, requested->value);
    };
    if (!equals_that_of(checkpoint_file) && !equals_that_of(declared)) reject(one.name, why);
  }
}

std::vector<Config::Setting> Config::settings() const {
  std::vector<Setting> all;
  const auto add_keys_of = [&](const std::string& table) {
    for (const KeySpec& key : schema_.keys()) {
      if (const Entry* entry = key.table == table ? lookup(key) : nullptr) {
        all.push_back({key.name, internal::format_value(entry->value), entry->source < derived});
      }
    }
  };
  add_keys_of("");
  for (const std::string& table : tables_) add_keys_of(table);
  return all;
}

std::string Config::to_toml(const std::vector<Setting>& settings) const {
  std::string text;
  for (const Setting& setting : settings) {
    const std::size_t dot = setting.key.rfind('.');
    const bool below_a_key = dot != std::string::npos && schema_.find(setting.key.substr(0, dot)) != nullptr;
    text += fmt::format("{0}{1}{0} = {2}\n", below_a_key ? "\"" : "", setting.key, setting.value);
  }
  return text;
}

const KeySpec& Config::spec(std::string_view key) const {
  const KeySpec* found = schema_.find(key);
  if (found == nullptr) throw std::logic_error(fmt::format("key {} is not declared", key));
  return *found;
}

const Config::Entry* Config::lookup(const KeySpec& key, Source first) const {
  for (std::size_t source = first; source < source_count; ++source) {
    const Layer& layer = layers_.at(source);
    if (const auto found = layer.find(key.name); found != layer.end()) return &found->second;
    if (layer.contains(key.alternative)) break;
  }
  return nullptr;
}

const Value& Config::value(std::string_view key, KeyType type) const {
  const KeySpec& declared_key = spec(key);
  if (declared_key.type != type) throw std::logic_error(fmt::format("key {} is declared with another type", key));
  if (!has(key)) {
    throw InputError(
        fmt::format("{0} is needed ({1}); set it in the case file or with {0}=VALUE", key, declared_key.doc));
  }
  return lookup(declared_key)->value;
}

void Config::read_document(std::string_view contents, const std::filesystem::path& file, Source source,
                           const Inheritance* how) {
  if (contents.size() > internal::max_case_file_bytes) {
    throw InputError(fmt::format("{}: settings are limited to {} bytes", file.string(), internal::max_case_file_bytes));
  }
  Layer& layer = layers_.at(source);
  layer.clear();
  const bool stored = source == checkpoint_file;
  for (const internal::TomlEntry& entry : internal::read_toml(contents, file.string())) {
    const std::string origin = stored ? file.string() : fmt::format("{}:{}", file.string(), entry.line);
    if (how != nullptr && how->takes && !entry.empty_table && !how->takes(stored_key(schema_, entry.key, origin)))
      continue;
    open_table_of(entry.key, origin, source);
    if (entry.empty_table) continue;
    if (stored && schema_.find(entry.key) == nullptr) {
      throw InputError(
          fmt::format("{}: it holds the unknown setting {}, so another program or a newer release wrote it", origin,
                      internal::cite(entry.key)));
    }
    const KeySpec& key = users_key(schema_, entry.key, origin);
    if (stored && key.per_job) continue;
    if (layer.contains(key.name)) throw InputError(fmt::format("{}: {} is set twice", origin, key.name));
    Value value = internal::parse_value(key, entry.words, file.parent_path(), origin);
    if (how != nullptr && how->place) relocate(key, value, *how);
    store(key, {std::move(value), origin, source});
  }
}

void Config::store(const KeySpec& key, Entry entry) {
  Layer& layer = layers_.at(entry.source);
  if (layer.contains(key.alternative)) {
    throw InputError(fmt::format("{}: give either {} or {}, not both", entry.origin, key.alternative, key.name));
  }
  layer.insert_or_assign(key.name, std::move(entry));
}

}  // namespace millrace
