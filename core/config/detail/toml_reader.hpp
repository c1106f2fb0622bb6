#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

/// A value as it was written. Only the key's type says what a word means: 001 is a number or a file name.
struct Words {
  std::vector<std::string> items;  ///< Exactly one, unless `list`.
  bool list = false;
};

struct TomlEntry {
  std::string key;  ///< With its tables, joined by dots.
  Words words;
  std::size_t line = 0;
  bool empty_table = false;  ///< Then the key ends in a dot, and there are no words.
};

/// The entries of a document in the order of their lines. Throws InputError, naming `source` and the line.
std::vector<TomlEntry> read_toml(std::string_view bytes, std::string_view source);

/// The quoted string or the list that `text` is; nothing if it is neither.
std::optional<Words> read_toml_value(std::string_view text);

}  // namespace millrace::detail
