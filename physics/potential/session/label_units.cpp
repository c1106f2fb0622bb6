#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "core/error.hpp"
#include "core/particles/detail/cell_basis.hpp"
#include "physics/potential/session/label_checks.hpp"
#include "physics/potential/structures/contacts.hpp"
#include "physics/potential/structures/unit_survey.hpp"

namespace millrace::potential::detail {
namespace {

using millrace::detail::basis_of;
using millrace::detail::CellBasis;

/// From one frame to a similar one, per atom. By the trapezoid rule, the energy is the sum of the two works.
struct Change {
  double energy = 0, force_work = 0, virial_work = 0;
};

std::optional<Change> change_between(const Frame& from, const Frame& to) {
  constexpr double longest_move = 1, largest_strain = 0.12;
  if (from.elements != to.elements || from.cell.periodic != to.cell.periodic) return std::nullopt;
  if (!from.energy || !to.energy || from.forces.empty() || to.forces.empty()) return std::nullopt;
  const CellBasis before = basis_of(from.cell), after = basis_of(to.cell);
  Change change{.energy = *to.energy - *from.energy};
  const millrace::detail::Deformation deformation(before, &after.vectors[0][0]);
  for (int i = 0; i < 9; ++i) {
    const double strain = deformation.matrix[i / 3][i % 3] - (i % 4 == 0 ? 1 : 0);
    if (std::abs(strain) > largest_strain) return std::nullopt;
    if (from.virial && to.virial) change.virial_work -= strain * ((*from.virial)[i] + (*to.virial)[i]) / 2;
  }
  for (std::size_t i = 0; i < from.positions.size(); i += 3) {
    Vector3 move{};
    for (int axis = 0; axis < 3; ++axis) {
      double fraction = after.fraction(&to.positions[i], axis) - before.fraction(&from.positions[i], axis);
      if (before.periodic[axis]) fraction -= std::round(fraction);
      for (int k = 0; k < 3; ++k) move[k] += fraction * (before.vectors[axis][k] + after.vectors[axis][k]) / 2;
    }
    if (millrace::detail::dot(move, move) > longest_move * longest_move) return std::nullopt;
    for (int k = 0; k < 3; ++k) change.force_work -= move[k] * (from.forces[i + k] + to.forces[i + k]) / 2;
  }
  const double atoms = from.atoms();
  return Change{change.energy / atoms, change.force_work / atoms, change.virial_work / atoms};
}

/// The factors on the two works that give the energies best. One that the changes do not settle is absent.
std::array<std::optional<double>, 2> fit_factors(const std::vector<Change>& changes) {
  constexpr double fewest_changes = 8, least_explained = 0.7, standard_errors = 6;
  double ff = 1e-30, vv = 1e-30, fv = 0, fe = 0, ve = 0, ee = 0;
  for (const Change& change : changes) {
    ff += change.force_work * change.force_work;
    vv += change.virial_work * change.virial_work;
    fv += change.force_work * change.virial_work;
    fe += change.force_work * change.energy;
    ve += change.virial_work * change.energy;
    ee += change.energy * change.energy;
  }
  const double determinant = ff * vv - fv * fv, count = static_cast<double>(changes.size());
  if (count < fewest_changes || !(determinant > 1e-6 * ff * vv)) return {};
  const double of_force = (fe * vv - ve * fv) / determinant, of_virial = (ve * ff - fe * fv) / determinant;
  const double unexplained = std::max(ee - of_force * fe - of_virial * ve, 0.0);
  if (!(unexplained < (1 - least_explained) * ee)) return {};
  // The rule's own error is not random, so a work counts only if it explains a fair part of the energies.
  const double least_square = std::max(standard_errors * standard_errors * unexplained / (count - 2), 0.02 * ee);
  const auto if_settled = [&](double factor, double other_square) {
    return factor * factor * determinant / other_square > least_square ? std::optional(factor) : std::nullopt;
  };
  return {if_settled(of_force, vv), if_settled(of_virial, ff)};
}

struct Cause {
  double ratio;  ///< Of the label to what the energies imply.
  const char* text;
};

constexpr std::array force_causes{Cause{-1, "the forces are gradients, with the opposite sign"},
                                  Cause{13.606, "the energies are in Ry"},
                                  Cause{27.211, "the energies are in Hartree"},
                                  Cause{23.061, "the forces are in kcal/(mol Å)"},
                                  Cause{96.485, "the forces are in kJ/(mol Å)"},
                                  Cause{1000, "the forces are in meV/Å or kJ/(mol nm)"},
                                  Cause{1 / 51.422, "the forces are in Hartree/Bohr"},
                                  Cause{1 / 25.711, "the forces are in Ry/Bohr or Hartree/Å"},
                                  Cause{1 / 23.061, "the energies are in kcal/mol"},
                                  Cause{1 / 96.485, "the energies are in kJ/mol"},
                                  Cause{1e-3, "the energies are in meV"}};
constexpr std::array virial_causes{
    Cause{-1, "the stress or virial has the opposite sign"},   Cause{160.22, "the stress is in GPa"},
    Cause{-160.22, "the stress is a pressure in GPa"},         Cause{1602.2, "the stress is in kbar"},
    Cause{-1602.2, "the stress is in kbar, with VASP's sign"}, Cause{1 / 183.63, "the stress is in Hartree/Bohr3"},
    Cause{-1 / 91.816, "the stress is a pressure in Ry/Bohr3"}};

void refuse_ratio(const Frame& frame, const char* what, double ratio, std::span<const Cause> causes) {
  if (ratio > 1 / 3.0 && ratio < 3) return;
  const auto is_near = [&](double other) { return ratio / other > 1 / 1.4 && ratio / other < 1.4; };
  std::vector<const char*> likely;
  for (const Cause& cause : causes) {
    if (is_near(cause.ratio)) likely.push_back(cause.text);
  }
  if (is_near(frame.atoms()) || is_near(1.0 / frame.atoms())) likely.push_back("one of the two is per atom");
  if (likely.empty()) likely.push_back("one of the two is in another unit");
  throw InputError(fmt::format(
      "{}: the {} are {:.3g} times what the energies of neighbouring frames imply; labels must be in eV and Å, and "
      "probably {}{}",
      frame.file, what, ratio, fmt::join(likely, ", or "), unit_check_advice));
}

}  // namespace

void require_consistent_units(const std::vector<Frame>& frames) {
  std::vector<Change> changes;
  for (std::size_t i = 1; i < frames.size(); ++i) {
    if (const std::optional<Change> change = change_between(frames[i - 1], frames[i])) changes.push_back(*change);
  }
  const auto [of_force, of_virial] = fit_factors(changes);
  if (of_force) refuse_ratio(frames.front(), "forces", 1 / *of_force, force_causes);
  if (of_virial) refuse_ratio(frames.front(), "virials", 1 / *of_virial, virial_causes);
}

void require_ordinary_forces(const std::vector<Frame>& frames) {
  constexpr double strong = 12;  // eV/Å; a stretched triple bond pulls about so hard.
  std::int64_t with_forces = 0, too_strong = 0;
  for (const Frame& frame : frames) {
    if (frame.forces.empty()) continue;
    ++with_forces;
    const auto is_strong = [&](int atom) {
      return std::hypot(frame.forces[3 * atom], frame.forces[3 * atom + 1], frame.forces[3 * atom + 2]) > strong;
    };
    std::vector<int> atoms;
    for (int atom = 0; atom < frame.atoms(); ++atom) {
      if (is_strong(atom)) atoms.push_back(atom);
    }
    if (2 * std::ssize(atoms) <= frame.atoms()) continue;
    const std::vector<double> contacts = closest_contacts(frame, close_contact);
    std::erase_if(atoms, [&](int atom) { return contacts.empty() || contacts[atom] < close_contact; });
    if (2 * std::ssize(atoms) > frame.atoms()) ++too_strong;
  }
  if (too_strong < 2 || 3 * too_strong <= with_forces) return;
  throw InputError(fmt::format(
      "{}: in {} of {} frames most atoms have forces above {} eV/Å, though they are not close to another; labels must "
      "be in eV and Å, and these are probably in kcal/mol, kJ/mol or meV{}",
      frames.front().file, too_strong, with_forces, strong, unit_check_advice));
}

}  // namespace millrace::potential::detail
