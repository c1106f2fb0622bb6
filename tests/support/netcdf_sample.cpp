#include "tests/support/netcdf_sample.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace millrace::test {
namespace {

void check(int status) {
  if (status != NC_NOERR) throw std::runtime_error(nc_strerror(status));
}

void put_attributes(int file, int owner, nc_type owner_type, const NetcdfSample::Attributes& attributes) {
  for (const auto& [name, value] : attributes) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      check(nc_put_att_text(file, owner, name.c_str(), text->size(), text->data()));
    } else {
      const auto& numbers = std::get<std::vector<double>>(value);
      const nc_type type = name == "_FillValue" ? owner_type : NC_DOUBLE;
      check(nc_put_att_double(file, owner, name.c_str(), type, numbers.size(), numbers.data()));
    }
  }
}

}  // namespace

NetcdfSample::Variable& NetcdfSample::add_axis(const std::string& name, std::vector<double> values, Attributes labels) {
  dimensions[name] = values.size();
  return variables.emplace_back(Variable{name, {name}, std::move(values), std::move(labels)});
}

NetcdfSample::Variable& NetcdfSample::operator[](const std::string& name) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  if (found == variables.end()) throw std::logic_error("no variable " + name);
  return *found;
}

void NetcdfSample::remove(const std::string& name) {
  std::erase_if(variables, [&](const Variable& variable) { return variable.name == name; });
}

std::filesystem::path NetcdfSample::write(std::filesystem::path path) const {
  int file = 0;
  check(nc_create(path.c_str(), format, &file));
  std::map<std::string, int> dimension_ids;
  for (const auto& [name, size] : dimensions) {
    check(nc_def_dim(file, name.c_str(), name == unlimited ? NC_UNLIMITED : size, &dimension_ids[name]));
  }
  put_attributes(file, NC_GLOBAL, NC_DOUBLE, attributes);
  for (const Variable& variable : variables) {
    std::vector<int> axes;
    for (const std::string& name : variable.dimensions) axes.push_back(dimension_ids.at(name));
    int id = 0;
    check(nc_def_var(file, variable.name.c_str(), variable.type, static_cast<int>(axes.size()), axes.data(), &id));
    if (format == NC_NETCDF4 && axes.size() > 2) check(nc_def_var_deflate(file, id, 1, 1, 1));
    put_attributes(file, id, variable.type, variable.attributes);
  }
  check(nc_enddef(file));
  int id = 0;
  for (const Variable& variable : variables) {
    const std::vector<std::size_t> start(variable.dimensions.size());
    std::vector<std::size_t> count;
    for (const std::string& name : variable.dimensions) count.push_back(dimensions.at(name));
    if (!variable.values.empty())
      check(nc_put_vara_double(file, id, start.data(), count.data(), variable.values.data()));
    ++id;
  }
  check(nc_close(file));
  return path;
}

}  // namespace millrace::test
