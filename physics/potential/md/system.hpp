#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/driver/module.hpp"
#include "physics/potential/md/atoms.hpp"
#include "physics/potential/md/d3_model.hpp"
#include "physics/potential/md/groups.hpp"
#include "physics/potential/md/settings.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail::md {

/// The structure file's other columns, for the atoms whose ids this rank has.
struct KeptColumns {
  /// One that holds numbers alone, or T and F as 1 and 0. Its name comes once, and has no slash.
  struct Numbers {
    std::string name;
    std::size_t first = 0, width = 0;
  };

  std::vector<OtherColumns::Heading> headings;
  std::vector<Numbers> numbers;
  std::size_t width = 0;   ///< Of the longest row on any rank.
  std::vector<char> text;  ///< Rows that zeros fill up to that width. They repeat for as many atoms as there are.

  [[nodiscard]] std::string_view row_of(std::int64_t own_atom) const;
  /// Empty unless all are numbers.
  [[nodiscard]] std::vector<double> values_of(const Numbers& column, std::int64_t own_atoms) const;
};

/// What never changes in a run. It is equal on all ranks, but for the text of the other columns.
struct System {
  std::vector<NepModel> models;
  std::vector<int> elements;  ///< The atomic number of each type, ascending.
  std::vector<std::int64_t> atoms_of_type;
  std::vector<std::uint8_t> elements_of_copy;  ///< The atomic number of each atom in the structure file.
  std::vector<std::uint8_t> fixed_of_copy;     ///< The flags of FixedAtoms; empty if all atoms are free.
  KeptColumns other_columns;
  Groups groups;  ///< Read only if a stage has a keyword.
  std::optional<D3Model> dispersion;
  struct Facts {
    std::int64_t atoms;
    double mass;
    bool has_own_masses, has_velocities;
    Cell first_cell;
    std::uint64_t structure_hash;   ///< Of elements and masses, which no restart may change.
    std::uint64_t inputs_hash;      ///< Of the models, and of the cell and positions at the start.
    std::uint64_t all_inputs_hash;  ///< Of those, and of the velocities and the other columns.
  } facts{};

  [[nodiscard]] int element_of(std::int64_t id) const { return elements_of_copy[id % elements_of_copy.size()]; }
  [[nodiscard]] FixedAtoms fixed_atoms() const {
    return {fixed_of_copy.empty() ? nullptr : fixed_of_copy.data(), std::ssize(elements_of_copy)};
  }
  [[nodiscard]] bool is_open() const { return facts.first_cell.periodic == std::array{false, false, false}; }
  [[nodiscard]] bool has_volume() const { return facts.first_cell.volume() > 0; }
  [[nodiscard]] std::int64_t copies() const { return facts.atoms / std::ssize(elements_of_copy); }
  /// Throws InputError if the structure lacks one of the stage's groups.
  [[nodiscard]] Roles roles_in(const Stage& stage) const;
  /// With all that depends on the atoms.
  [[nodiscard]] Method method_of(const Stage& stage, const Roles& roles) const;
};

/// Collective. Reads the models and the structure, and makes `particles` this rank's share of its copies.
System read_system(const Context& context, const Settings& settings, HostParticles& particles);

/// Throws InputError if the cell or the groups do not suit a stage or an output.
void check_cell(const Config& config, const Settings& settings, const System& system);

/// Collective. Throws InputError unless the run fits in memory, with its frames and checkpoints. Only rank 0 needs the
/// frame, which may be a lump of the structure.
void require_memory(const Context& context, const Settings& settings, const System& system, const Frame& frame);

}  // namespace millrace::potential::detail::md
