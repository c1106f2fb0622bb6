#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "physics/atmosphere/input/initial_file.hpp"

namespace millrace::atmosphere::detail {

/// Whether the user has chosen the request's record and member. If not, the file's must all be alike.
struct Chosen {
  bool record = true;
  bool member = true;
  std::string record_key{};  ///< That could choose one, if there is such a key.
};

/// Collective. The variable's attribute `units`.
std::string units_of_field(const std::filesystem::path& path, const std::string& variable, const Communicator& comm);

/// One record of any variable on this rank's columns, in the file's units. Without layers in the request it must be
/// a map. With them, a map is repeated on each layer and levels are interpolated; the surface pressure places pressure
/// levels. Collective: only rank 0 opens the file, and a fault in it is the same InputError on every rank.
std::vector<double> read_named_field(const std::filesystem::path& path, const std::string& variable,
                                     const ColumnRequest& request, const std::vector<double>& surface_pressure,
                                     const Communicator& comm, const Chosen& chosen = {});

}  // namespace millrace::atmosphere::detail
