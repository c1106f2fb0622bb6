#pragma once

#include <filesystem>

#include "physics/potential/table/table.hpp"

namespace millrace::potential::detail {

enum class DecimalMark { automatic, point, comma };

/// Reads a table in the forms that docs/fit.md lists. It has at least one row. Throws InputError.
Table read_csv(const std::filesystem::path& path, DecimalMark mark = DecimalMark::automatic);

}  // namespace millrace::potential::detail
