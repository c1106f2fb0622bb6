#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/config/config.hpp"
#include "core/sphere/gaussian_grid.hpp"

namespace millrace::atmosphere::detail {

struct OrographySettings {
  std::filesystem::path file;
  std::string variable{};              ///< Empty to search for it.
  std::string units{};                 ///< Empty to take the file's.
  std::optional<double> fill{};        ///< In the variable's units.
  std::optional<bool> flatten_seas{};  ///< Without a value, where the map looks like the Earth's with its sea floor.
  double smoothing = 1;

  /// What the harmonics of that degree are multiplied by.
  [[nodiscard]] double factor(int degree, int truncation) const;
};

void describe_orography_keys(Schema& schema);
std::optional<OrographySettings> read_orography_settings(const Config& config);

/// The geopotential of the ground, averaged over the cells of the whole grid: [latitude][longitude].
/// Collective. Only rank 0 opens the file, and reads it a band at a time.
std::vector<double> read_orography(const OrographySettings& settings, const GaussianGrid& grid, double gravity,
                                   const Communicator& comm);

}  // namespace millrace::atmosphere::detail
