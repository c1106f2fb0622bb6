#pragma once

#include <string>
#include <string_view>

#include "core/io/detail/text_decoder.hpp"

namespace millrace::detail {

/// UTF-8 with LF line ends and no byte-order mark. Throws InputError, naming `source` and the line, at bytes that do
/// not decode, unless they follow a # and so may be a comment.
std::string decode_text(std::string_view bytes, std::string_view source,
                        const std::string& encoding = default_encoding);

/// Makes text safe and simple for the TOML parser, keeping its line numbers: drops comments (which may be in any
/// encoding), quotes every bare value of a `key = value` line, and refuses nesting that would exhaust the stack.
std::string prepare_toml(std::string_view text, std::string_view source);

/// A quoted TOML string. TOML must be valid UTF-8 and file names need not be, so a stray byte B becomes U+EF00 + B.
std::string toml_string(std::string_view text);

/// Undoes toml_string's mapping of stray bytes in a parsed string.
std::string restore_stray_bytes(std::string_view text);

}  // namespace millrace::detail
