#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/schema.hpp"

// Tables that the user names, such as [tracers.dust] for the pattern "tracers.NAME.decay".

namespace millrace::detail {

inline constexpr std::size_t max_tables = 1000;

/// The pattern with `name` for NAME; any other key as it is.
std::string with_table_name(std::string pattern, std::string_view name);

/// "tracers.dust" for any key that begins with "tracers.dust.", if the pattern is of that family.
std::optional<std::string> table_of(std::string_view pattern, std::string_view key);
/// The same for any pattern of the schema, or "". Throws an InputError if a table cannot have that name.
std::string table_of(const Schema& schema, std::string_view key, std::string_view origin);

std::vector<KeySpec> keys_of_table(const Schema& schema, const std::string& table);

}  // namespace millrace::detail
