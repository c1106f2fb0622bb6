#include "physics/potential/nep/model.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/comm/communicator.hpp"
#include "core/error.hpp"
#include "physics/potential/nep/invariants.hpp"
#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail {
namespace {

void require_within(const char* what, int value, int lowest, int highest) {
  if (value < lowest || value > highest) {
    throw InputError(fmt::format("{} is {}; it must be from {} to {}", what, value, lowest, highest));
  }
}

void validate_functions(const RadialFunctions& functions, std::size_t types) {
  require_within("n_max", functions.n_max, 0, NepArchitecture::highest_n_max);
  require_within("basis_size", functions.basis_size, 0, NepArchitecture::highest_basis_size);
  if (functions.cutoffs.size() != types) throw InputError("every element needs a cutoff");
  for (const double cutoff : functions.cutoffs) {
    if (cutoff >= 0.1 && cutoff <= NepArchitecture::longest_cutoff) continue;
    throw InputError(
        fmt::format("a cutoff is {} Å; it must be from 0.1 to {}", cutoff, NepArchitecture::longest_cutoff));
  }
}

}  // namespace

double RadialFunctions::largest_cutoff() const { return *std::max_element(cutoffs.begin(), cutoffs.end()); }

int NepArchitecture::angular_blocks() const {
  return l_max + static_cast<int>(std::count(higher.begin(), higher.end(), true));
}

std::vector<int> NepArchitecture::types_of(const Frame& frame) const {
  std::vector<int> types(frame.elements.size());
  for (int atom = 0; atom < frame.atoms(); ++atom) {
    const auto found = std::find(elements.begin(), elements.end(), frame.elements[atom]);
    if (found == elements.end()) {
      std::string known;
      for (const int element : elements) known.append(" ").append(element_symbol(element));
      frame.refuse(
          fmt::format("the element {} is not in the model, which has{}", element_symbol(frame.elements[atom]), known),
          atom);
    }
    types[atom] = static_cast<int>(found - elements.begin());
  }
  return types;
}

void NepArchitecture::validate() const {
  require_within("the number of elements", types(), 1, last_element);
  for (const int element : elements) {
    if (std::count(elements.begin(), elements.end(), element) > 1) {
      throw InputError(fmt::format("the element {} is listed twice", element_symbol(element)));
    }
  }
  validate_functions(radial, elements.size());
  validate_functions(angular, elements.size());
  require_within("l_max", l_max, 0, highest_l_max);
  require_within("the number of neurons", neurons, 1, most_neurons);
  constexpr std::array names = {"222", "1111", "112", "123", "233", "134"};
  for (int term = 0; term < higher_term_count; ++term) {
    const int needed = highest_degree(static_cast<HigherTerm>(term));
    if (higher[term] && l_max < needed) {
      throw InputError(fmt::format("the term q_{} needs an l_max of {} or more, not {}", names[term], needed, l_max));
    }
  }
}

void broadcast(const Communicator& comm, NepModel& model) {
  const auto vectors = [&](auto&... each) { (comm.broadcast(each), ...); };
  const auto values = [&](auto&... each) { (comm.broadcast(std::as_writable_bytes(std::span(&each, 1))), ...); };
  NepArchitecture& shape = model.architecture;
  vectors(shape.elements, shape.radial.cutoffs, shape.angular.cutoffs, model.zbl.table, model.parameters, model.scaler,
          model.energy_offsets);
  values(shape.radial.n_max, shape.radial.basis_size, shape.angular.n_max, shape.angular.basis_size, shape.l_max,
         shape.higher, shape.neurons, model.zbl.form, model.zbl.inner, model.zbl.outer, model.zbl.factor,
         model.most_radial_neighbors, model.most_angular_neighbors);
}

}  // namespace millrace::potential::detail
