#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/detail/key_spec.hpp"

namespace millrace {

/// Refines a key that was just declared. Bounds apply to numbers, to durations and to each element of a list.
class Key {
 public:
  explicit Key(detail::KeySpec& spec) : spec_(&spec) {}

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

 private:
  detail::KeySpec* spec_;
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

  /// Two declared keys that say the same thing in different ways. At most one of them has a value: giving both in one
  /// place is an error, and otherwise the command line displaces the case file, which displaces a checkpoint.
  void alternatives(std::string_view first, std::string_view second);

  /// One that has been declared, to say more of it.
  Key key(std::string_view name);

  /// In the order of declaration.
  [[nodiscard]] const std::deque<detail::KeySpec>& keys() const { return keys_; }
  /// Null if there is no such key.
  [[nodiscard]] const detail::KeySpec* find(std::string_view name) const;

 private:
  friend class Config;

  Key declare(std::string name, detail::KeyType type, std::optional<detail::Value> fallback, std::string doc);

  std::deque<detail::KeySpec> keys_;  // A deque, so that a Key stays valid while more are declared.
};

}  // namespace millrace
