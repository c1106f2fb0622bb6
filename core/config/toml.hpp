#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text_decoder.hpp"

namespace millrace::internal {

inline constexpr std::size_t max_case_file_bytes = std::size_t{1} << 20;

/// The file's bytes, for Config::read_case. Throws InputError if it cannot be read or is too large.
std::string read_case_file(const std::filesystem::path& file);

/// UTF-8 with LF line ends and no byte-order mark. Throws InputError, naming `source` and the line, at bytes that do
/// not decode, unless they follow a # and so may be a comment.
std::string decode_text(std::string_view bytes, std::string_view source,
                        const std::string& encoding = default_encoding);

/// Makes text safe and simple for the TOML parser, keeping its line numbers: drops comments (which may be in any
/// encoding), quotes every bare value of a `key = value` line, and refuses nesting that would exhaust the stack.
std::string prepare_toml(std::string_view text, std::string_view source);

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

/// With a number, it ends a line that was translated from that line of a file in another format.
inline constexpr std::string_view original_line_mark = "  # from line ";

/// The entries of a document in the order of their lines. Throws InputError, naming `source` and the line.
std::vector<TomlEntry> read_toml(std::string_view bytes, std::string_view source);

/// The quoted string or the list that `text` is; nothing if it is neither.
std::optional<Words> read_toml_value(std::string_view text);

}  // namespace millrace::internal
