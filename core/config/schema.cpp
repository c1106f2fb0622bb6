#include "core/config/schema.hpp"

#include <stdexcept>
#include <utility>

#include "core/base/clock.hpp"
#include "core/base/words.hpp"
#include "core/config/config.hpp"
#include "core/config/values.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace millrace {
namespace {

using internal::KeySpec;
using internal::KeyType;
using internal::Value;

template <class T>
std::optional<Value> as_default(std::optional<T> value) {
  if (!value) return std::nullopt;
  return Value(std::move(*value));
}

template <class T>
std::optional<Value> as_default(std::vector<T> list) {
  if (list.empty()) return std::nullopt;
  return Value(std::move(list));
}

bool is_key_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_.") == std::string_view::npos &&
         !name.starts_with('.') && !name.ends_with('.') && name.find("..") == std::string_view::npos;
}

/// In TOML, one name cannot be both a value and a table. Files may still be named as `output` and `output.logits` are:
/// a case file that sets both puts the longer name in quotes.
bool clash(const std::string& a, const std::string& b, bool both_are_paths) {
  return a == b || (!both_are_paths && (a.starts_with(b + '.') || b.starts_with(a + '.')));
}

}  // namespace

Key& Key::unit(std::string unit) {
  if (spec_->type == KeyType::duration && !internal::is_time_unit(unit)) {
    throw std::logic_error(concat("key ", spec_->name, ": ", unit, " is not a unit of time"));
  }
  spec_->unit = std::move(unit);
  return *this;
}

Key& Key::positive() {
  spec_->positive = true;
  return *this;
}

Key& Key::at_least(double lowest) {
  spec_->lowest = lowest;
  return *this;
}

Key& Key::range(double lowest, double highest) {
  spec_->highest = highest;
  return at_least(lowest);
}

Key& Key::default_note(std::string note) {
  spec_->default_note = std::move(note);
  return *this;
}

Key& Key::operational() {
  spec_->operational = true;
  return *this;
}

Key& Key::by_calendar() {
  spec_->by_calendar = true;
  return *this;
}

Key& Key::read_at_start() {
  spec_->read_at_start = true;
  return *this;
}

Key& Key::result() {
  spec_->result = true;
  return *this;
}

Key& Key::without_default() {
  spec_->fallback.reset();
  return *this;
}

Key& Key::required() {
  if (reading_ != nullptr) static_cast<void>(reading_->value(spec_->name, spec_->type));
  return without_default();
}

Key& Key::per_job() {
  spec_->per_job = true;
  return operational();
}

Key Schema::boolean(std::string name, std::optional<bool> fallback, std::string doc) {
  return declare(std::move(name), KeyType::boolean, as_default(fallback), std::move(doc));
}

Key Schema::integer(std::string name, std::optional<std::int64_t> fallback, std::string doc) {
  return declare(std::move(name), KeyType::integer, as_default(fallback), std::move(doc));
}

Key Schema::real(std::string name, std::optional<double> fallback, std::string doc) {
  return declare(std::move(name), KeyType::real, as_default(fallback), std::move(doc));
}

Key Schema::duration(std::string name, std::optional<double> fallback, std::string doc) {
  return declare(std::move(name), KeyType::duration, as_default(fallback), std::move(doc)).unit("s");
}

Key Schema::text(std::string name, std::optional<std::string> fallback, std::string doc) {
  return declare(std::move(name), KeyType::text, as_default(std::move(fallback)), std::move(doc));
}

Key Schema::choice(std::string name, std::optional<std::string> fallback, std::vector<std::string> choices,
                   std::string doc) {
  const Key key = declare(std::move(name), KeyType::choice, as_default(std::move(fallback)), std::move(doc));
  keys_.back().choices = std::move(choices);
  return key;
}

Key Schema::path(std::string name, std::optional<std::string> fallback, std::string doc) {
  return declare(std::move(name), KeyType::path, as_default(std::move(fallback)), std::move(doc));
}

Key Schema::reals(std::string name, std::vector<double> fallback, std::string doc) {
  return declare(std::move(name), KeyType::reals, as_default(std::move(fallback)), std::move(doc));
}

Key Schema::reals(std::string name, double fallback, std::string doc) {
  return reals(std::move(name), std::vector<double>{fallback}, std::move(doc));
}

Key Schema::reals(std::string name, std::nullopt_t none, std::string doc) {
  return declare(std::move(name), KeyType::reals, none, std::move(doc));
}

Key Schema::integers(std::string name, std::vector<std::int64_t> fallback, std::string doc) {
  return declare(std::move(name), KeyType::integers, as_default(std::move(fallback)), std::move(doc));
}

Key Schema::integers(std::string name, std::nullopt_t none, std::string doc) {
  return declare(std::move(name), KeyType::integers, none, std::move(doc));
}

Key Schema::texts(std::string name, std::vector<std::string> fallback, std::string doc,
                  std::vector<std::string> choices) {
  const Key key = declare(std::move(name), KeyType::texts, as_default(std::move(fallback)), std::move(doc));
  keys_.back().choices = std::move(choices);
  return key;
}

Key Schema::paths(std::string name, std::string doc) {
  return declare(std::move(name), KeyType::paths, std::nullopt, std::move(doc));
}

void Schema::alternatives(std::string_view first, std::string_view second) {
  if (reading_ != nullptr) return;
  const auto a = std::ranges::find(keys_, first, &KeySpec::name);
  const auto b = std::ranges::find(keys_, second, &KeySpec::name);
  if (a == keys_.end() || b == keys_.end() || a == b || !a->alternative.empty() || !b->alternative.empty() ||
      (a->fallback && b->fallback)) {
    throw std::logic_error(concat("alternatives ", first, " and ", second,
                                  " must be two declared, unpaired keys with at most one default"));
  }
  a->alternative = second;
  b->alternative = first;
}

Key Schema::key(std::string_view name) {
  if (reading_ != nullptr) return Key(keys_.emplace_back());
  const auto found = std::ranges::find(keys_, name, &KeySpec::name);
  if (found == keys_.end()) throw std::logic_error("key " + std::string(name) + " is not declared");
  return Key(*found);
}

const KeySpec* Schema::find(std::string_view name) const {
  const auto found = index_of_.find(name);
  return found == index_of_.end() ? nullptr : &keys_[found->second];
}

KeySpec& Schema::add(KeySpec key) {
  index_of_.emplace(key.name, keys_.size());
  return keys_.emplace_back(std::move(key));
}

void Schema::offer(const Schema& other) {
  for (KeySpec key : other.keys_) {
    if (std::ranges::any_of(keys_, [&](const KeySpec& own) { return clash(key.name, own.name, false); })) continue;
    key.default_note = internal::describe_default(key);
    key.fallback.reset();
    key.offered = true;
    add(std::move(key));
  }
}

const Value* Schema::value_being_read() const {
  const KeySpec& key = keys_.back();
  return reading_ != nullptr && reading_->has(key.name) ? &reading_->value(key.name, key.type) : nullptr;
}

void Schema::reject_as_too_large() const { reading_->reject(keys_.back().name, "that number is too large"); }

Key Schema::declare(std::string name, KeyType type, std::optional<Value> fallback, std::string doc) {
  if (reading_ != nullptr) {
    KeySpec& key = keys_.emplace_back();
    key.name = internal::with_table_name(std::move(name), table_name_);
    key.type = type;
    return Key(key, reading_);
  }
  const std::string plain = internal::with_table_name(name, "x");
  if (!is_key_name(plain)) throw std::logic_error(concat("key ", name, " is not lower-case words joined by dots"));
  for (const KeySpec& other : keys_) {
    if (clash(name, other.name, type == KeyType::path && other.type == KeyType::path)) {
      throw std::logic_error(concat("key ", name, " clashes with key ", other.name));
    }
  }
  KeySpec key;
  key.pattern = plain != name;
  key.name = std::move(name);
  key.type = type;
  key.fallback = std::move(fallback);
  key.doc = std::move(doc);
  return Key(add(std::move(key)));
}

}  // namespace millrace

namespace millrace::internal {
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

}  // namespace millrace::internal
