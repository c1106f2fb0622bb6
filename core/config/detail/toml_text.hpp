#pragma once

#include <string>
#include <string_view>

namespace millrace::detail {

/// UTF-8 with LF line ends and no byte-order mark, from UTF-8 or UTF-16 with any line ends.
/// Throws InputError, naming `source`, if the bytes are not text.
std::string decode_text(std::string_view bytes, std::string_view source);

/// Makes text safe and simple for the TOML parser, keeping its line numbers: drops comments (which may be in any
/// encoding), quotes every bare value of a `key = value` line, and refuses nesting that would exhaust the stack.
std::string prepare_toml(std::string_view text, std::string_view source);

/// A quoted TOML string. TOML must be valid UTF-8 and file names need not be, so a stray byte B becomes U+EF00 + B.
std::string toml_string(std::string_view text);

/// Undoes toml_string's mapping of stray bytes in a parsed string.
std::string restore_stray_bytes(std::string_view text);

}  // namespace millrace::detail
