#include "core/config/toml.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "core/base/words.hpp"
#include "core/error.hpp"

namespace millrace::internal {

std::string read_case_file(const std::filesystem::path& file) {
  const auto refusal = [&](std::string_view why) { return InputError(fmt::format("{}: {}", file.string(), why)); };
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) throw refusal("this is a directory, not a case file");
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw refusal("cannot open the case file: " + std::generic_category().message(errno));

  // Reading, rather than asking for the size, also serves pipes.
  std::string bytes(max_case_file_bytes + 1, '\0');
  stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (stream.bad()) throw refusal("cannot read the case file");
  bytes.resize(static_cast<std::size_t>(stream.gcount()));

  if (bytes.starts_with("\x89HDF") || bytes.starts_with("CDF\x01") || bytes.starts_with("CDF\x02")) {
    throw refusal(
        "this is a netCDF or HDF5 file, not a TOML case file; name a data file with key=FILE, and a checkpoint with "
        "--restart FILE");
  }
  if (bytes.size() > max_case_file_bytes) {
    throw refusal(fmt::format("too large for a case file; the limit is {} MiB", max_case_file_bytes >> 20U));
  }
  return bytes;
}

namespace {

constexpr int max_nesting = 16;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view no_break_space = "\xC2\xA0";

constexpr std::string_view not_decoded =
    "this is not text in UTF-8, or in the encoding that was named; for a case file, name it with the key encoding on "
    "the command line, as in encoding=windows-1252";

/// One pass over TOML text that knows only its strings, comments and brackets.
class Preparer {
 public:
  Preparer(std::string_view text, std::string_view source) : rest_(text), source_(source) {}

  std::string run() {
    while (!rest_.empty()) advance();
    return std::move(prepared_);
  }

 private:
  void advance() {
    const char next = rest_.front();
    if (next == '#') {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (next == '"' || next == '\'') {
      copy(string_length());
    } else if (!skip_blank()) {
      track_nesting(next);
      copy(1);
      if (next == '=' && brackets_ == 0) quote_bare_value();
    }
  }

  void copy(std::size_t length) {
    if (rest_.substr(0, length).find(undecodable) != std::string_view::npos) fail(not_decoded);
    prepared_ += rest_.substr(0, length);
    rest_.remove_prefix(std::min(length, rest_.size()));
  }

  /// Text pasted from a web page brings no-break spaces along, and joined files bring byte-order marks.
  bool skip_blank() {
    for (const std::string_view blank :
         {std::string_view(" "), std::string_view("\t"), no_break_space, byte_order_mark}) {
      if (rest_.starts_with(blank)) {
        rest_.remove_prefix(blank.size());
        prepared_ += ' ';
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] std::size_t string_length() const {
    const char quote = rest_.front();
    const std::string triple(3, quote);
    const bool multiline = rest_.starts_with(triple);
    for (std::size_t at = multiline ? 3 : 1; at < rest_.size(); ++at) {
      if (rest_[at] == '\\' && quote == '"') {
        ++at;
      } else if (multiline && rest_.substr(at).starts_with(triple)) {
        return std::min(rest_.find_first_not_of(quote, at), at + 5);  // Up to two quotes may end the contents.
      } else if (!multiline && (rest_[at] == quote || rest_[at] == '\n')) {
        return at + 1;
      }
    }
    return rest_.size();
  }

  void track_nesting(char next) {
    if (next == '[' || next == '{') ++brackets_;
    if ((next == ']' || next == '}') && brackets_ > 0) --brackets_;
    if (next == '.') ++dots_;
    if (next == '\n' || next == '=' || next == ',') dots_ = 0;
    if (brackets_ > max_nesting) fail(fmt::format("brackets are nested more than {} deep", max_nesting));
    if (dots_ > max_nesting) fail(fmt::format("more than {} dots in a key, or a list without commas", max_nesting));
  }

  void quote_bare_value() {
    while (skip_blank()) {
    }
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    if (line.empty() || line.front() == '#') fail("a value is missing after the =");
    if (std::string_view("\"'[{").find(line.front()) != std::string_view::npos) return;
    if (line.starts_with("\u201C") || line.starts_with("\u2018") || line.starts_with("\u201E")) {
      fail("the value is in typographic quotes; use plain ones (\")");
    }
    const std::size_t length = std::min(line.find('#'), line.size());
    std::string_view word = trim(line.substr(0, length));
    while (word.ends_with(no_break_space)) word = trim(word.substr(0, word.size() - no_break_space.size()));
    if (word.find(undecodable) != std::string_view::npos) fail(not_decoded);
    prepared_ += toml_string(word);
    rest_.remove_prefix(length);
  }

  [[noreturn]] void fail(std::string_view why) const {
    throw InputError(fmt::format("{}:{}: {}", source_, 1 + std::ranges::count(prepared_, '\n'), why));
  }

  std::string_view rest_;
  std::string_view source_;
  std::string prepared_;
  int brackets_ = 0;
  int dots_ = 0;
};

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

std::string decode_text(std::string_view bytes, std::string_view source, const std::string& encoding) {
  std::string text = decoded(bytes, encoding);
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        fmt::format("{}:{}: a zero byte; this is not a text file, or it needs encoding=UTF-16LE or UTF-16BE", source,
                    1 + std::count(text.begin(), std::ranges::find(text, '\0'), '\n')));
  }
  if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of old Windows tools.
  std::string lines;
  char previous = '\0';
  bool after_hash = false;
  for (const char next : text) {
    after_hash = next == '#' || (after_hash && next != '\n' && next != '\r');
    if (next == undecodable && !after_hash) {
      throw InputError(fmt::format("{}:{}: {}", source, 1 + std::ranges::count(lines, '\n'), not_decoded));
    }
    if (next != '\n' || previous != '\r') lines += next == '\r' ? '\n' : next;
    previous = next;
  }
  return lines;
}

std::string prepare_toml(std::string_view text, std::string_view source) { return Preparer(text, source).run(); }

std::vector<TomlEntry> read_toml(std::string_view bytes, std::string_view source) {
  const std::string text = decode_text(bytes, source);
  const toml::table document = parse(text, source);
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
  std::vector<std::size_t> original_lines{0};
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t mark = line.rfind(original_line_mark);
    const std::string number = mark == std::string::npos ? "" : line.substr(mark + original_line_mark.size());
    original_lines.push_back(number_in<std::size_t>(number).value_or(original_lines.size()));
  }
  for (TomlEntry& entry : entries) {
    if (entry.line < original_lines.size()) entry.line = original_lines[entry.line];
  }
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

}  // namespace millrace::internal
