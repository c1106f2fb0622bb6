#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <span>

#include "physics/potential/nep/model_file.hpp"
#include "physics/potential/nep/zbl.hpp"
#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail {
namespace {

constexpr int most_neurons_in_gpumd = 120;

enum class Offsets { in_bias, in_neuron, in_nep5 };

bool all_equal(const std::vector<double>& values) {
  return std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) == values.end();
}

Offsets place_of_offsets(const NepModel& model) {
  if (all_equal(model.energy_offsets)) return Offsets::in_bias;
  return model.architecture.neurons < most_neurons_in_gpumd ? Offsets::in_neuron : Offsets::in_nep5;
}

std::string zbl_line(const Zbl& zbl) {
  switch (zbl.form) {
    case Zbl::Form::universal:
      return fmt::format("zbl {} {}\n", zbl.inner, zbl.outer);
    case Zbl::Form::typewise:
      return fmt::format("zbl {} {} {}\n", zbl.inner, zbl.outer, zbl.factor);
    case Zbl::Form::flexible:
      return "zbl 0 0\n";
    default:
      return {};
  }
}

std::string cutoff_line(const NepModel& model) {
  const NepArchitecture& shape = model.architecture;
  const int pairs = all_equal(shape.radial.cutoffs) && all_equal(shape.angular.cutoffs) ? 1 : shape.types();
  std::string line = "cutoff";
  for (int a = 0; a < pairs; ++a) line += fmt::format(" {} {}", shape.radial.cutoffs[a], shape.angular.cutoffs[a]);
  return line +
         fmt::format(" {} {}\n", std::max(model.most_radial_neighbors, 1), std::max(model.most_angular_neighbors, 1));
}

std::string l_max_line(const NepArchitecture& shape) {
  // Older readers want a 2 for q_222, and NEP_CPU takes that 2 to mean that no rarer term follows.
  const bool rare = std::find(shape.higher.begin() + q112, shape.higher.end(), true) != shape.higher.end();
  std::string line = fmt::format("l_max {}", shape.l_max);
  for (int term = 0; term < (rare ? higher_term_count : q112); ++term) {
    line += !shape.higher[term] ? " 0" : term == q222 && !rare ? " 2" : " 1";
  }
  return line + '\n';
}

std::string header(const NepModel& model, Offsets offsets) {
  const NepArchitecture& shape = model.architecture;
  std::string text = fmt::format("nep{}{} {}", offsets == Offsets::in_nep5 ? 5 : 4,
                                 model.zbl.form == Zbl::Form::none ? "" : "_zbl", shape.types());
  for (const int element : shape.elements) text.append(" ").append(element_symbol(element));
  return fmt::format("{}\n{}{}n_max {} {}\nbasis_size {} {}\n{}ANN {} 0\n", text, zbl_line(model.zbl),
                     cutoff_line(model), shape.radial.n_max, shape.angular.n_max, shape.radial.basis_size,
                     shape.angular.basis_size, l_max_line(shape),
                     shape.neurons + (offsets == Offsets::in_neuron ? 1 : 0));
}

std::vector<double> numbers_of(const NepModel& model, Offsets offsets) {
  const NepArchitecture& shape = model.architecture;
  std::vector<double> numbers;
  const auto copy = [&](int begin, int end) {
    numbers.insert(numbers.end(), model.parameters.begin() + begin, model.parameters.begin() + end);
  };
  for (int a = 0; a < shape.types(); ++a) {
    copy(shape.w0(a), shape.b0(a));
    if (offsets == Offsets::in_neuron) numbers.resize(numbers.size() + shape.descriptors());
    copy(shape.b0(a), shape.w1(a));
    if (offsets == Offsets::in_neuron) numbers.push_back(offset_neuron_bias);
    copy(shape.w1(a), shape.w0(a + 1));
    if (offsets == Offsets::in_neuron) numbers.push_back(model.energy_offsets[a]);
    if (offsets == Offsets::in_nep5) numbers.push_back(-model.energy_offsets[a]);
  }
  const bool shifted = offsets == Offsets::in_bias && !model.energy_offsets.empty();
  numbers.push_back(model.parameters[shape.bias()] - (shifted ? model.energy_offsets[0] : 0));
  copy(shape.bias() + 1, shape.parameters());
  numbers.insert(numbers.end(), model.scaler.begin(), model.scaler.end());
  for (const auto& row : model.zbl.table) numbers.insert(numbers.end(), row.begin(), row.end());
  return numbers;
}

}  // namespace

std::string nep_text(const NepModel& model) {
  const Offsets offsets = place_of_offsets(model);
  std::string text = header(model, offsets);
  for (const double number : numbers_of(model, offsets))
    fmt::format_to(std::back_inserter(text), "{:24.16e}\n", number);
  return text;
}

std::vector<std::string> obstacles_in_gpumd(const NepModel& model) {
  const NepArchitecture& shape = model.architecture;
  std::vector<std::string> obstacles;
  const auto limit = [&](const char* what, int value, int most) {
    if (value > most) obstacles.push_back(fmt::format("{} is {}, and GPUMD allows {}", what, value, most));
  };
  limit("the radial n_max", shape.radial.n_max, 12);
  limit("the angular n_max", shape.angular.n_max, 8);
  limit("the angular basis_size", shape.angular.basis_size, 12);
  limit("the number of neurons", shape.neurons, most_neurons_in_gpumd);
  limit("the number of angular descriptors", shape.angular_blocks() * (shape.angular.n_max + 1), 90);
  limit("the largest number of neighbours", model.most_radial_neighbors, 819);
  limit("the highest atomic number", *std::max_element(shape.elements.begin(), shape.elements.end()), 94);
  if (!std::equal(shape.angular.cutoffs.begin(), shape.angular.cutoffs.end(), shape.radial.cutoffs.begin(),
                  std::less_equal())) {
    obstacles.emplace_back("the angular cutoff exceeds the radial one, which GPUMD does not allow");
  }
  const std::vector<ZblPair> pairs = zbl_pairs(shape, model.zbl);
  for (int pair = 0; pair < static_cast<int>(pairs.size()); ++pair) {
    if (pairs[pair].outer <= shape.angular.cutoff(pair / shape.types(), pair % shape.types())) continue;
    obstacles.emplace_back("ZBL reaches beyond the angular cutoff, where GPUMD cuts it off");
    break;
  }
  return obstacles;
}

}  // namespace millrace::potential::detail
