#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "physics/atmosphere/input/initial_file.hpp"

namespace millrace::atmosphere::detail {

/// One record of any variable on this rank's columns, in the file's units. Without layers in the request it must be
/// a map. With them, a map is repeated on each layer and levels are interpolated; the surface pressure places pressure
/// levels. Collective: only rank 0 opens the file, and a fault in it is the same InputError on every rank.
std::vector<double> read_named_field(const std::filesystem::path& path, const std::string& variable,
                                     const ColumnRequest& request, const std::vector<double>& surface_pressure,
                                     const Communicator& comm);

}  // namespace millrace::atmosphere::detail
