#pragma once

#include <netcdf.h>

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace millrace::test {

/// The contents of a netCDF file, for a test to fill, spoil and write through netCDF-C.
struct NetcdfSample {
  using Attributes = std::map<std::string, std::variant<std::string, std::vector<double>>>;
  struct Variable {
    std::string name;
    std::vector<std::string> dimensions{};
    std::vector<double> values{};  ///< Left unwritten if empty.
    Attributes attributes{};
    nc_type type = NC_DOUBLE;
  };

  /// Adds a dimension and its coordinate variable.
  Variable& add_axis(const std::string& name, std::vector<double> values, Attributes labels = {});
  Variable& operator[](const std::string& name);
  void remove(const std::string& name);
  /// Returns `path`.
  std::filesystem::path write(std::filesystem::path path) const;

  std::map<std::string, std::size_t> dimensions;
  std::string unlimited;
  std::deque<Variable> variables;
  Attributes attributes;
  int format = NC_NETCDF4;
};

}  // namespace millrace::test
