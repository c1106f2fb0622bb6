#include "core/config/detail/toml_text.hpp"

#include <fmt/format.h>

#include <algorithm>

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
  const char32_t lead = byte_at(text, 0);
  if (lead < 0x80) return {lead, 1};
  const std::size_t bytes = 2U + (lead >= 0xE0 ? 1U : 0U) + (lead >= 0xF0 ? 1U : 0U);
  if (lead < 0xC2 || lead > 0xF4 || text.size() < bytes) return {};
  char32_t code = lead & (0x7FU >> bytes);
  for (std::size_t i = 1; i < bytes; ++i) {
    if ((byte_at(text, i) & 0xC0U) != 0x80) return {};
    code = (code << 6U) | (byte_at(text, i) & 0x3FU);
  }
  const bool overlong = (bytes == 3 && code < 0x800) || (bytes == 4 && code < 0x10000);
  if (overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return {};
  return {code, bytes};
}

bool stands_for_stray_byte(char32_t code) { return code >= stray_byte_base + 0x80 && code <= stray_byte_base + 0xFF; }

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  unsigned tail = 1U + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((0xFF80U >> tail) | (code >> (6 * tail)));
  while (tail-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * tail)) & 0x3FU));
}

std::string from_utf16(std::string_view bytes, bool little_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    return byte_at(bytes, at + (little_endian ? 0 : 1)) | (byte_at(bytes, at + (little_endian ? 1 : 0)) << 8U);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00U) == 0xD800 && at + 3 < bytes.size() && (unit(at + 2) & 0xFC00U) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.size() < 2) return std::string(bytes);
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return from_utf16(bytes, true);
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return from_utf16(bytes, false);
  return std::string(bytes);
}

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

std::string decode_text(std::string_view bytes, std::string_view source) {
  std::string text = to_utf8(bytes);
  if (text.find('\0') != std::string::npos) {
    throw InputError(fmt::format("{}: this is not a text file; a case file is TOML in UTF-8", source));
  }
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  if (text.ends_with('\x1A')) text.pop_back();  // The end-of-file mark of old Windows tools.
  std::string lines;
  char previous = '\0';
  for (const char next : text) {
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
