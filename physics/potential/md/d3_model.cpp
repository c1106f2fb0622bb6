#include "physics/potential/md/d3_model.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "core/base/words.hpp"
#include "core/error.hpp"
#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail {
namespace {

using nlohmann::json;

constexpr double bohr = 0.529177210903, hartree = 27.211386245988;

void take_damping(const json& functionals, const std::string& functional, D3Model& model) {
  std::string name = internal::lower_case(functional);
  std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });
  if (!functionals.contains(name)) {
    std::vector<std::string> names;
    for (const auto& item : functionals.items()) names.push_back(item.key());
    throw InputError(fmt::format("D3 has no Becke-Johnson damping for the functional {}{}", internal::cite(functional),
                                 internal::suggestion(name, names)));
  }
  const json& damping = functionals.at(name);
  model.s6 = damping.at("s6");
  model.s8 = damping.at("s8");
  model.a1 = damping.at("a1");
  model.a2 = bohr * damping.at("a2").get<double>();
}

void take_elements(const json& table, const std::vector<int>& elements, D3Model& model) {
  for (const int element : elements) {
    if (element > std::ssize(table)) throw InputError(fmt::format("D3 has no values for {}", element_symbol(element)));
    model.references = std::max(model.references, static_cast<int>(table.at(element - 1).at("coordination").size()));
  }
  if (model.references > D3Model::most_references) throw InputError("the tables of D3 have too many references");
  const auto padded = [&](const json& row, int i, double otherwise) {
    return i < std::ssize(row) ? row.at(i).get<double>() : otherwise;
  };
  for (const int a : elements) {
    const json& own = table.at(a - 1);
    model.radii.push_back(bohr * own.at("radius").get<double>());
    model.moments.push_back(bohr * own.at("moment").get<double>());
    for (int i = 0; i < model.references; ++i) model.coordination.push_back(padded(own.at("coordination"), i, -1));
    for (const int b : elements) {
      const json& block = table.at(std::max(a, b) - 1).at("c6").at(std::min(a, b) - 1);
      for (int k = 0; k < model.references * model.references; ++k) {
        const int i = k / model.references, j = k % model.references, row = a >= b ? i : j;
        const double value = row < std::ssize(block) ? padded(block.at(row), a >= b ? j : i, 0) : 0;
        model.c6.push_back(hartree * std::pow(bohr, 6) * value);
      }
    }
  }
}

}  // namespace

std::filesystem::path default_d3_tables() {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() /
         "share/millrace/d3.json";
}

D3Model read_d3_model(const std::filesystem::path& tables, const std::string& functional,
                      const std::vector<int>& elements) {
  std::ifstream file(tables);
  if (!file) {
    throw InputError(fmt::format(
        "cannot open D3's tables, {}; ./bootstrap build makes them, and dftd3_tables names them", tables.string()));
  }
  try {
    const json all = json::parse(file);
    D3Model model;
    take_damping(all.at("functionals"), functional, model);
    take_elements(all.at("elements"), elements, model);
    return model;
  } catch (const json::exception& error) {
    throw InputError(fmt::format("{}: these are not D3's tables ({})", tables.string(), error.what()));
  }
}

}  // namespace millrace::potential::detail
