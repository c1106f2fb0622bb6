#pragma once

#include <string>
#include <vector>

#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/output_file.hpp"
#include "core/io/detail/record_file.hpp"
#include "core/state/state.hpp"

namespace millrace::detail {

/// What one output file holds.
struct OutputContents {
  std::vector<Dimension> dimensions;
  std::vector<StoredField> fields;
  std::vector<RecordConstant> constants;
  Attributes attributes;
  /// The date of time 0, as "2000-01-01 00:00:00", and its CF calendar. Both are empty if the module has no dates.
  std::string start_date{};
  std::string calendar{};

  /// All fields of a State that are for output.
  static OutputContents of(const State& state);
};

/// The variables that a table lists, each once. Throws InputError if one is not among those offered.
std::vector<std::string> chosen_variables(const Config& config, const std::string& key,
                                          const std::vector<std::string>& offered);

/// Those of a plain module's fields that the file chooses.
OutputContents chosen_contents(const State& state, const Config& config, const OutputFile& file);

inline constexpr const char* time_bounds_name = "time_bnds";

RecordLayout layout_of(const Invocation& call, const OutputFile& file, const OutputContents& contents);

}  // namespace millrace::detail
