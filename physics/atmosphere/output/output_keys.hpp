#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"

namespace millrace::atmosphere::detail {

/// The atmosphere's own keys in the tables of output files.
void describe_output_keys(Schema& schema);
void check_output_keys(const Config& config);

/// Of the file of that table, in Pa and ascending; none if it is on sigma levels.
std::vector<double> pressure_levels(const Config& config, const std::string& table);

/// Declares, and reads, whether a table's file has an ensemble's mean and spread in place of its members.
void describe_ensemble_output(Schema& schema, const std::string& table);
bool summarises_ensemble(const Config& config, const std::string& table);

/// Whether files use the name for a coordinate, an integral or a statistic.
bool is_reserved_name(std::string_view name);

}  // namespace millrace::atmosphere::detail
