#include "core/config/detail/toml_text.hpp"

#include <fmt/format.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdint>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

constexpr int max_nesting = 16;
constexpr char32_t stray_byte_base = 0xEF00;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
constexpr std::string_view no_break_space = "\xC2\xA0";

char32_t byte_at(std::string_view text, std::size_t at) { return static_cast<unsigned char>(text[at]); }

struct CodePoint {
  char32_t code = 0;
  std::size_t bytes = 0;  ///< 0 if the text does not begin with valid UTF-8.
};

CodePoint first_code_point(std::string_view text) {
  const auto* units = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto length = static_cast<std::int32_t>(std::min<std::size_t>(text.size(), U8_MAX_LENGTH));
  std::int32_t bytes = 0;
  UChar32 code = 0;
  U8_NEXT(units, bytes, length, code);
  return code < 0 ? CodePoint{} : CodePoint{static_cast<char32_t>(code), static_cast<std::size_t>(bytes)};
}

bool stands_for_stray_byte(char32_t code) { return code >= stray_byte_base + 0x80 && code <= stray_byte_base + 0xFF; }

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

std::string toml_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    auto [code, bytes] = first_code_point(text);
    if (bytes == 0 || stands_for_stray_byte(code)) {
      code = stray_byte_base + byte_at(text, 0);
      bytes = 1;
    }
    const bool control = code < 0x20 || (code >= 0x7F && code <= 0xA0) || code == 0x2028 || code == 0x2029;
    if (control || stands_for_stray_byte(code)) {
      result += fmt::format("\\u{:04X}", static_cast<unsigned>(code));
    } else {
      if (code == '"' || code == '\\') result += '\\';
      result += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return result + '"';
}

std::string restore_stray_bytes(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto [code, valid_bytes] = first_code_point(text);
    const std::size_t bytes = std::max<std::size_t>(valid_bytes, 1);
    if (stands_for_stray_byte(code)) {
      result += static_cast<char>(code - stray_byte_base);
    } else {
      result += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return result;
}

}  // namespace millrace::detail
