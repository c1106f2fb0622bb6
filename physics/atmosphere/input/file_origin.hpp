#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/comm/communicator.hpp"

namespace millrace::atmosphere::detail {

/// Where and when the state in an initial file is from.
struct FileOrigin {
  std::string settings;     ///< Of the run that wrote it, as TOML. Empty unless that was Millrace.
  std::int64_t record = 0;  ///< The one to start from; -1 is the last.
  std::string date;         ///< Of that record. Empty if the file has none, or there is a fault.
  std::string calendar;
  std::string date_fault;            ///< Why its time axis cannot be read.
  std::string description;           ///< What is read, for the user.
  bool weather = false;              ///< Of the real atmosphere or another model of it, rather than an idealised state.
  bool lacks_ground = false;         ///< On pressure levels, and its pressure too.
  double mean_surface_pressure = 0;  ///< In Pa; 0 for shallow water.
};

// Both are collective. Only rank 0 opens the file, and a fault in it is the same InputError on every rank.

/// Without a record it takes the last of Millrace's own output, and the first of any other file.
FileOrigin inspect_origin(const std::filesystem::path& path, std::optional<std::int64_t> record,
                          const Communicator& comm);
bool is_own_output(const std::filesystem::path& path, const Communicator& comm);

}  // namespace millrace::atmosphere::detail
