#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace millrace::internal {

enum class KeyType { boolean, integer, real, duration, text, choice, path, reals, integers, texts, paths };

/// Durations are held as doubles in their key's unit; calendar months, choices and paths as strings.
using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<double>, std::vector<std::int64_t>,
                           std::vector<std::string>>;

/// All that a Schema knows of one key.
struct KeySpec {
  std::string name;
  KeyType type = KeyType::text;
  std::optional<Value> fallback;
  std::string doc;
  std::string unit;
  std::string default_note;
  std::vector<std::string> choices;
  std::string alternative;
  double lowest = -std::numeric_limits<double>::infinity();
  double highest = std::numeric_limits<double>::infinity();
  bool positive = false;
  bool operational = false;
  bool per_job = false;
  bool result = false;
  bool read_at_start = false;
  bool by_calendar = false;
  bool offered = false;  ///< See Schema::offer.
  bool pattern = false;  ///< It has the word NAME, and stands for a key of each table that the user names.
  std::string table;     ///< Such as "tracers.dust", if the key was made from a pattern.
};

template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;
template <class T>
concept Path = std::is_same_v<T, std::filesystem::path>;

template <class T>
constexpr KeyType key_type_of() {
  if constexpr (Optional<T>) {
    return key_type_of<typename T::value_type>();
  } else if constexpr (List<T>) {
    constexpr KeyType one = key_type_of<typename T::value_type>();
    if (one == KeyType::integer || one == KeyType::real)
      return one == KeyType::real ? KeyType::reals : KeyType::integers;
    return one == KeyType::path ? KeyType::paths : KeyType::texts;
  } else if constexpr (std::is_integral_v<T>) {
    return std::is_same_v<T, bool> ? KeyType::boolean : KeyType::integer;
  } else {
    return std::is_floating_point_v<T> ? KeyType::real : Path<T> ? KeyType::path : KeyType::text;
  }
}

/// The alternative of Value that holds a single T.
template <class T>
using Held = std::conditional_t<std::is_integral_v<T>, std::conditional_t<std::is_same_v<T, bool>, bool, std::int64_t>,
                                std::conditional_t<std::is_floating_point_v<T>, double, std::string>>;

/// An empty optional, list or path has none.
template <class T>
std::optional<Value> value_of(const T& member) {
  if constexpr (Optional<T>) {
    return member ? value_of(*member) : std::nullopt;
  } else if constexpr (List<T>) {
    if (member.empty()) return std::nullopt;
    return std::vector<Held<typename T::value_type>>(member.begin(), member.end());
  } else {
    if constexpr (Path<T>) {
      if (member.empty()) return std::nullopt;
    }
    return Held<T>(member);
  }
}

/// Returns whether the member's type can hold the value.
template <class T>
bool assign(T& member, const Value& value) {
  if constexpr (Optional<T>) {
    return assign(member.emplace(), value);
  } else if constexpr (List<T>) {
    member.clear();
    for (const auto& one : std::get<std::vector<Held<typename T::value_type>>>(value)) {
      if (!assign(member.emplace_back(), one)) return false;
    }
    return true;
  } else {
    const auto& held = std::get<Held<T>>(value);
    if constexpr (std::is_same_v<T, float>) {
      if (std::abs(held) > std::numeric_limits<float>::max()) return false;
    }
    member = static_cast<T>(held);
    return !std::is_integral_v<T> || Held<T>(member) == held;
  }
}

}  // namespace millrace::internal

namespace millrace {

class Config;

/// Refines a key that was just declared. Bounds apply to numbers, to durations and to each element of a list.
class Key {
 public:
  explicit Key(internal::KeySpec& spec, const Config* reading = nullptr) : spec_(&spec), reading_(reading) {}

  /// Shown by --help. For a duration it is also the unit of a bare number and of Config::duration (default "s").
  Key& unit(std::string unit);
  Key& positive();
  Key& at_least(double lowest);
  Key& range(double lowest, double highest);
  /// What --help says in place of the default value, such as "stable for the grid".
  Key& default_note(std::string note);
  /// The key may change on restart; if the user does not repeat it, the checkpoint's value holds.
  Key& operational();
  /// Operational, and never taken from a checkpoint: for keys about one job, such as a wall limit or a process mesh.
  Key& per_job();
  /// The path names a file that the verb writes. All other paths name its inputs.
  Key& result();
  /// The path names an input that only a new run reads, so that a restart does not mind what has become of it.
  Key& read_at_start();
  /// The duration may also be whole months or years, which Config::months() tells.
  Key& by_calendar();
  /// For a bound key whose member's value is no default. That value stays if nothing gives the key one.
  Key& without_default();
  /// Likewise, and reading it without a value throws an InputError that asks the user for one.
  Key& required();

 private:
  internal::KeySpec* spec_;
  const Config* reading_;
};

/// The keys of one verb, each with type, default and description. A default of std::nullopt means none.
/// Names are lower-case words joined by dots. Mistakes in a declaration throw std::logic_error.
/// One inner word may be NAME: "tracers.NAME.decay" is a key of every table [tracers.x] that the user writes.
class Schema {
 public:
  Key boolean(std::string name, std::optional<bool> fallback, std::string doc);
  Key integer(std::string name, std::optional<std::int64_t> fallback, std::string doc);
  Key real(std::string name, std::optional<double> fallback, std::string doc);
  /// A number, or text with a unit such as "20 min".
  Key duration(std::string name, std::optional<double> fallback, std::string doc);
  Key text(std::string name, std::optional<std::string> fallback, std::string doc);
  Key choice(std::string name, std::optional<std::string> fallback, std::vector<std::string> choices, std::string doc);
  /// Relative to the case file if it stands there, else to the working directory. "" means no file.
  Key path(std::string name, std::optional<std::string> fallback, std::string doc);

  /// One number or a list of at least one.
  Key reals(std::string name, std::vector<double> fallback, std::string doc);
  Key reals(std::string name, double fallback, std::string doc);
  Key reals(std::string name, std::nullopt_t none, std::string doc);
  Key integers(std::string name, std::vector<std::int64_t> fallback, std::string doc);
  Key integers(std::string name, std::nullopt_t none, std::string doc);
  /// One word or a list of at least one; an empty default means none. With `choices`, each word is one of them.
  Key texts(std::string name, std::vector<std::string> fallback, std::string doc,
            std::vector<std::string> choices = {});
  /// One path or a list of at least one, without a default.
  Key paths(std::string name, std::string doc);

  /// Declares a key by the member that holds it, which gives the type and the default: a bool, an integer, a real, a
  /// string, a path, a vector of one of these but bool, or an optional one, which need have no default. Config::read()
  /// fills the member through the same call.
  template <class T>
  Key bind(std::string name, T& member, std::string doc) {
    return bind_as(internal::key_type_of<T>(), std::move(name), member, std::move(doc));
  }
  template <class T>
  Key bind_duration(std::string name, T& member, std::string doc) {
    return bind_as(internal::KeyType::duration, std::move(name), member, std::move(doc)).unit("s");
  }
  /// A choice that is held as a string, or as an enum whose values count from 0 in the order of the words.
  template <class T>
  Key bind(std::string name, T& member, std::vector<std::string> choices, std::string doc) {
    if constexpr (std::is_enum_v<T>) {
      std::string word = choices.at(static_cast<std::size_t>(member));
      const Key key = bind(std::move(name), word, choices, std::move(doc));
      member = static_cast<T>(std::find(choices.begin(), choices.end(), word) - choices.begin());
      return key;
    } else {
      const Key key = bind_as(internal::KeyType::choice, std::move(name), member, std::move(doc));
      keys_.back().choices = std::move(choices);
      return key;
    }
  }

  /// Two declared keys that say the same thing in different ways. At most one of them has a value: giving both in one
  /// place is an error, and otherwise the command line displaces the case file, which displaces a checkpoint.
  void alternatives(std::string_view first, std::string_view second);

  /// Declares those of the other's keys whose names are still free, so that a model can gain keys without breaking the
  /// programs that extend it. Their defaults are only shown; Config::set_default() gives them where they apply.
  void offer(const Schema& other);

  /// One that has been declared, to say more of it.
  Key key(std::string_view name);

  /// In the order of declaration.
  [[nodiscard]] const std::deque<internal::KeySpec>& keys() const { return keys_; }
  /// Null if there is no such key.
  [[nodiscard]] const internal::KeySpec* find(std::string_view name) const;

 private:
  friend class Config;

  template <class T>
  Key bind_as(internal::KeyType type, std::string name, T& member, std::string doc) {  // NOLINT(*-value-param)
    const Key key = declare(std::move(name), type, internal::value_of(member), std::move(doc));
    const internal::Value* value = value_being_read();
    if (value != nullptr && !internal::assign(member, *value)) reject_as_too_large();
    return key;
  }
  /// That of the latest key, if a Config is reading and has one.
  [[nodiscard]] const internal::Value* value_being_read() const;
  [[noreturn]] void reject_as_too_large() const;

  Key declare(std::string name, internal::KeyType type, std::optional<internal::Value> fallback, std::string doc);

  internal::KeySpec& add(internal::KeySpec key);

  const Config* reading_ = nullptr;
  std::map<std::string, std::size_t, std::less<>> index_of_;
  std::string table_name_;              // What NAME stands for while reading.
  std::deque<internal::KeySpec> keys_;  // A deque, so that a Key stays valid while more are declared.
};

}  // namespace millrace

// Tables that the user names, such as [tracers.dust] for the pattern "tracers.NAME.decay".

namespace millrace::internal {

inline constexpr std::size_t max_tables = 1000;

/// The pattern with `name` for NAME; any other key as it is.
std::string with_table_name(std::string pattern, std::string_view name);

/// "tracers.dust" for any key that begins with "tracers.dust.", if the pattern is of that family.
std::optional<std::string> table_of(std::string_view pattern, std::string_view key);
/// The same for any pattern of the schema, or "". Throws an InputError if a table cannot have that name.
std::string table_of(const Schema& schema, std::string_view key, std::string_view origin);

std::vector<KeySpec> keys_of_table(const Schema& schema, const std::string& table);

}  // namespace millrace::internal
