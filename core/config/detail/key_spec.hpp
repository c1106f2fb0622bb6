#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace millrace::detail {

enum class KeyType { boolean, integer, real, duration, text, choice, path, reals, integers, texts, paths };

/// Durations are held as doubles in their key's unit; choices and paths as strings.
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
  bool pattern = false;  ///< It has the word NAME, and stands for a key of each table that the user names.
  std::string table;     ///< Such as "tracers.dust", if the key was made from a pattern.
};

}  // namespace millrace::detail
