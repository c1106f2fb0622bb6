#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/words.hpp"
#include "core/error.hpp"
#include "physics/potential/structures/elements.hpp"
#include "physics/potential/structures/fields.hpp"
#include "physics/potential/structures/xyz.hpp"

namespace millrace::potential::detail {
namespace {

using internal::cite;

// The comment. Up to parse(), failures are InputErrors that name no file.

constexpr double kilobar_per_ev_per_cubic_angstrom = 1602.1766208;

bool starts_with_numbers(std::string_view text, std::size_t count) {
  constexpr std::string_view between = " \t=:,;\"'[](){}";
  for (std::size_t found = 0; found < count; ++found) {
    text.remove_prefix(std::min(text.find_first_not_of(between), text.size()));
    const std::string_view word = text.substr(0, text.find_first_of(between));
    if (!finite_number(word)) return false;
    text.remove_prefix(word.size());
  }
  return true;
}

/// A frame without Lattice or pbc is a molecule, which one that gives its cell in another way is not meant to be.
void refuse_unread_cell(std::string_view line) {
  constexpr const char* advice = R"(write it as Lattice="ax ay az bx by bz cx cy cz" in Å, or add pbc="F F F")";
  if (starts_with_numbers(line, 6)) throw InputError(fmt::format("the comment seems to be a cell; {}", advice));
  for (std::size_t start = 0; start < line.size();) {
    const std::size_t end = std::min(line.find_first_of(" \t=:\"'[({", start), line.size());
    const std::string_view name = line.substr(start, end - start);
    const auto mentions = [&](const char* word) { return mentions_word(name, word); };
    if (std::ranges::any_of(std::array{"cell", "box", "latt", "latic", "abc", "vec"}, mentions) &&
        starts_with_numbers(line.substr(end), 3)) {
      throw InputError(fmt::format("{} seems to give a cell, but the frame has no Lattice; {}", cite(name), advice));
    }
    start = end + 1;
  }
}

Cell cell_of(const XyzComment& comment) {
  Cell cell;
  const std::vector<double> lattice = comment.numbers("Lattice", 9);
  for (std::size_t i = 0; i < lattice.size(); ++i) cell.vectors[i / 3][i % 3] = lattice[i];
  cell.periodic.fill(!lattice.empty());
  const std::vector<std::string_view> pbc = comment.items("pbc");
  if (!pbc.empty() && pbc.size() != 3) throw InputError("pbc must be three letters in quotes, such as \"T T F\"");
  for (std::size_t axis = 0; axis < pbc.size(); ++axis) cell.periodic[axis] = truth_of(pbc[axis], "pbc");
  if (cell.is_regular()) return cell;
  throw InputError(lattice.empty() ? "pbc makes the frame periodic, but it has no Lattice"
                                   : "the periodic Lattice vectors are zero or not independent");
}

/// Of xx, yy, zz and three shears that are at the places given.
Tensor3 symmetric(const std::vector<double>& v, int xy, int yz, int zx) {
  return {v[0], v[xy], v[zx], v[xy], v[1], v[yz], v[zx], v[yz], v[2]};
}

std::optional<Tensor3> virial_from_stress(const XyzComment& comment, const LabelKeys& keys, double volume) {
  const std::string key = keys.stress.empty() ? "stress" : keys.stress;
  const std::vector<double> stress = comment.numbers(key, 9, 6);
  if (stress.empty()) return std::nullopt;
  if (volume == 0) {
    if (std::all_of(stress.begin(), stress.end(), [](double x) { return x == 0; })) return std::nullopt;
    throw InputError(fmt::format("{} needs a Lattice with a volume", key));
  }
  Tensor3 virial{};
  double factor = -volume;
  if (stress.size() == 9) {
    std::copy(stress.begin(), stress.end(), virial.begin());
  } else if (keys.stress_order == "ase") {
    virial = symmetric(stress, 5, 3, 4);
  } else if (keys.stress_order == "vasp") {
    virial = symmetric(stress, 3, 4, 5);
    factor = volume / kilobar_per_ev_per_cubic_angstrom;
  } else {
    throw InputError(
        fmt::format("{} has six numbers, whose order differs between programs; set data.stress_order to "
                    "ase (xx yy zz yz xz xy, eV/Å3) or vasp (xx yy zz xy yz zx, kbar)",
                    key));
  }
  for (double& component : virial) {
    component *= factor;
    if (!std::isfinite(component)) throw InputError(fmt::format("{} times the cell's volume is not finite", key));
  }
  return virial;
}

void require_same_stress(const XyzComment& comment, const LabelKeys& keys, double volume, const Tensor3& virial) {
  if (volume == 0 || comment.find("stress").value_or("").empty()) return;
  if (same_word(comment.find("labels").value_or(""), "model")) return;  // In md's dumps that is GPUMD's pressure.
  const std::size_t count = comment.items("stress").size();
  if (count != 9 && (count != 6 || keys.stress_order == "none")) return;
  const Tensor3 other = virial_from_stress(comment, keys, volume).value_or(Tensor3{});
  if (other == Tensor3{}) return;  // Some programs write zeros where they have no stress.
  const auto magnitude = [](double x) { return std::abs(x); };
  // For a stress that was printed with few digits.
  const double tolerance = 0.02 * std::abs(std::ranges::max(virial, {}, magnitude)) + 2e-4 * volume;
  for (int i = 0; i < 9; ++i) {
    const int mirror = i % 3 * 3 + i / 3;
    if (std::abs(virial[i] + virial[mirror] - other[i] - other[mirror]) / 2 <= tolerance) continue;
    throw InputError(
        fmt::format("virial and stress contradict each other: a component is {:.5g} eV by one and {:.5g} eV by the "
                    "other; choose with data.virial_key=virial or data.stress_key=stress",
                    virial[i], other[i]));
  }
}

std::optional<Tensor3> virial_of(const XyzComment& comment, const LabelKeys& keys, double volume) {
  // A stress that the user named outranks a virial that merely has the usual name.
  const bool stress_only = keys.virial.empty() && !keys.stress.empty();
  if (!stress_only) {
    const std::vector<double> given = comment.numbers(keys.virial.empty() ? "virial" : keys.virial, 9);
    if (!given.empty()) {
      Tensor3 virial{};
      std::copy(given.begin(), given.end(), virial.begin());
      if (keys.cross_checks && keys.virial.empty()) require_same_stress(comment, keys, volume, virial);
      return virial;
    }
  }
  if (!keys.virial.empty() && keys.stress.empty()) return std::nullopt;
  return virial_from_stress(comment, keys, volume);
}

void read_labels(const XyzComment& comment, const LabelKeys& keys, Frame& frame) {
  for (const double energy : comment.numbers(keys.energy.empty() ? "energy" : keys.energy, 1)) frame.energy = energy;
  frame.virial = virial_of(comment, keys, frame.cell.volume());
  for (const double weight : comment.numbers("weight", 1)) frame.weight = weight;
  for (const double weight : comment.numbers("energy_weight", 1)) frame.energy_weight = weight;
  if (frame.weight <= 0 || frame.weight > 100) throw InputError("weight must be above 0 and at most 100");
  if (frame.energy_weight < 0) throw InputError("energy_weight must not be negative");
}

/// Leaves out what a Frame holds itself, and what would contradict new labels.
std::string other_keys_of(const XyzComment& comment) {
  constexpr std::array known = {"lattice", "properties", "pbc",    "energy",       "free_energy",
                                "virial",  "stress",     "weight", "energy_weight"};
  std::string text;
  for (const XyzComment::Pair& pair : comment.pairs()) {
    if (pair.key.empty() || pair.value.empty()) continue;
    if (std::none_of(known.begin(), known.end(), [&](const char* key) { return same_word(pair.key, key); })) {
      text.append(pair.text).push_back(' ');
    }
  }
  return text;
}

// The atoms' lines.

constexpr double femtoseconds_per_ase_time = 10.180505671;

/// Columns may differ by what printing with few digits takes, in Å, eV/Å, amu and Å/fs.
constexpr double position_tolerance = 1e-3, force_tolerance = 1e-3, mass_tolerance = 5e-3, velocity_tolerance = 1e-5;
constexpr double relative_tolerance = 1e-4;

int element_of(std::string_view field) {
  if (const std::optional<int> z = atomic_number(field)) return *z;
  const std::int64_t z = whole_number(field).value_or(0);
  if (z < 1 || z > last_element) throw InputError(fmt::format("unknown element {}", cite(field)));
  return static_cast<int>(z);
}

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view other) { return same_word(name, other); });
}

/// Whether it would contradict new labels, or with `moving` new positions.
bool goes_stale(std::string_view name, bool moving) {
  if (is_one_of(name, {"forces", "force", "energies", "virials", "stresses", "descriptor"})) return true;
  const auto mentions = [&](const char* word) { return mentions_word(name, word); };
  return moving && std::ranges::any_of(std::array{"force", "energ", "virial", "stress", "unwrapped"}, mentions);
}

void append(std::vector<double>& values, const Vector3& vector) {
  values.insert(values.end(), vector.begin(), vector.end());
}

/// A column that the key Properties lists.
struct Property {
  std::string_view name, kind;
  std::size_t first = 0, width = 0;
};
using Properties = std::vector<Property>;

Properties parse_properties(std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find(':', start), text.size());
    parts.push_back(internal::trim(text.substr(start, end - start)));
    start = end + 1;
  }
  Properties properties;
  for (std::size_t i = 0, first = 0; i < parts.size(); i += 3) {
    const std::int64_t width = i + 2 < parts.size() ? whole_number(parts[i + 2]).value_or(0) : 0;
    if (width < 1 || width > 1'000'000) {
      throw InputError(fmt::format("Properties={} is not a series of name:kind:width", cite(text)));
    }
    properties.push_back({parts[i], parts[i + 1], first, static_cast<std::size_t>(width)});
    first += properties.back().width;
  }
  return properties;
}

/// Removes all that have one of the names, and returns them in the order of the names.
Properties take(Properties& rest, std::initializer_list<std::string_view> names, std::size_t width,
                std::size_t other_width = 0) {
  Properties taken;
  for (const std::string_view name : names) {
    const auto is_named = [&](const Property& property) { return same_word(property.name, name); };
    for (const Property& property : rest) {
      if (!is_named(property)) continue;
      if (property.width != width && property.width != other_width) {
        throw InputError(fmt::format("the property {} has {} columns instead of {}", name, property.width, width));
      }
      taken.push_back(property);
    }
    std::erase_if(rest, is_named);
  }
  return taken;
}

/// Reads the atoms' lines of one frame. Where several columns give one quantity, they must agree.
class XyzAtoms {
 public:
  /// With `motion`, that is read in place of the forces. All arguments must outlive it.
  XyzAtoms(const XyzComment& comment, const LabelKeys& keys, Frame& frame, Kinematics* motion)
      : frame_(frame), motion_(motion), cross_checks_(keys.cross_checks) {
    const std::optional<std::string_view> text = comment.find("Properties");
    Properties rest = parse_properties(text.value_or("species:S:1:pos:R:3"));
    if (text) total_ = rest.empty() ? 0 : rest.back().first + rest.back().width;
    species_ = take(rest, {"species", "symbols", "element", "Z", "numbers"}, 1);
    positions_ = take(rest, {"pos", "positions"}, 3);
    if (species_.empty()) throw InputError("Properties lacks species:S:1");
    if (positions_.empty()) throw InputError("Properties lacks pos:R:3");
    if (motion != nullptr) {
      masses_ = take(rest, {"mass", "masses"}, 1);
      velocities_ = take(rest, {"vel", "velo", "velocity", "velocities", "momenta"}, 3);
      std::erase_if(velocities_, [&](const Property& property) {
        return !motion->wants_velocities || (motion->wants_only_vel && !same_word(property.name, "vel"));
      });
    }
    for (const Property& property : rest) {
      if (goes_stale(property.name, motion != nullptr)) continue;
      others_.push_back(property);
      frame.other_columns.headings.push_back({std::string(property.name), std::string(property.kind), property.width});
    }
    if (motion != nullptr) {
      masks_ = take(rest, {"move_mask", "selective_dynamics", "fixed", "fix", "frozen"}, 1, 3);
    } else {
      forces_ = keys.forces.empty() ? take(rest, {"forces", "force"}, 3) : take(rest, {keys.forces}, 3);
    }
  }

  void read(std::string_view line) {
    split_fields(line, fields_);
    if (total_ ? fields_.size() != *total_ : fields_.size() < 4) {
      throw InputError(fmt::format("the line has {} columns, but {} {}", fields_.size(),
                                   total_ ? "Properties lists" : "an atom needs", total_.value_or(4)));
    }
    const auto number_at = [&](const Property& p) {
      return Vector3{static_cast<double>(element_of(fields_[p.first]))};
    };
    frame_.elements.push_back(static_cast<int>(agreed(species_, "the atomic number", 0, number_at)[0]));
    append(frame_.positions, agreed(positions_, "the position", position_tolerance,
                                    [&](const Property& p) { return vector_at(p, "position"); }));
    if (!forces_.empty()) {
      append(frame_.forces,
             agreed(forces_, "the force", force_tolerance, [&](const Property& p) { return vector_at(p, "force"); }));
    }
    if (motion_ != nullptr) read_motion(frame_.elements.back());
    if (others_.empty()) return;
    std::string& row = frame_.other_columns.rows.emplace_back();
    for (const Property& property : others_) {
      for (std::size_t i = 0; i < property.width; ++i) row.append(" ").append(fields_[property.first + i]);
    }
  }

 private:
  template <class Read>
  Vector3 agreed(const Properties& sources, const char* what, double tolerance, const Read& value_of) const {
    const Vector3 first = value_of(sources.front());
    for (std::size_t i = 1; cross_checks_ && i < sources.size(); ++i) {
      const Vector3 other = value_of(sources[i]);
      for (int k = 0; k < 3; ++k) {
        if (std::abs(first[k] - other[k]) <= tolerance + relative_tolerance * std::abs(first[k])) continue;
        throw InputError(
            fmt::format("the columns {} and {} contradict each other: they give {:.6g} and {:.6g} for {}; remove the "
                        "one that is out of date",
                        sources.front().name, sources[i].name, first[k], other[k], what));
      }
    }
    return first;
  }

  [[nodiscard]] Vector3 vector_at(const Property& property, std::string_view what) const {
    Vector3 vector{};
    for (int axis = 0; axis < 3; ++axis) {
      const std::string_view field = fields_[property.first + axis];
      const std::optional<double> value = finite_number(field);
      if (!value) throw InputError(fmt::format("the {} holds {}, which is not a finite number", what, cite(field)));
      vector[axis] = *value;
    }
    return vector;
  }

  [[nodiscard]] double mass_at(const Property& property) const {
    const double mass = finite_number(fields_[property.first]).value_or(0);
    if (mass >= 1e-3 && mass <= 1e30) return mass;
    throw InputError(fmt::format("the mass is {}; it must be from 0.001 to 1e30 amu", cite(fields_[property.first])));
  }

  /// 1 along the axes that are fixed.
  [[nodiscard]] Vector3 fixed_at(const Property& property) const {
    const bool true_moves = is_one_of(property.name, {"move_mask", "selective_dynamics"});
    Vector3 fixed{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      fixed[axis] = truth_of(fields_[property.first + axis % property.width], property.name) == true_moves ? 0 : 1;
    }
    return fixed;
  }

  void read_motion(int element) {
    double mass = standard_mass(element);
    if (!masses_.empty()) {
      mass =
          agreed(masses_, "the mass in amu", mass_tolerance, [&](const Property& p) { return Vector3{mass_at(p)}; })[0];
    }
    motion_->masses.push_back(mass);
    motion_->masses_given = motion_->masses_given || mass != standard_mass(element);
    const auto velocity_at = [&](const Property& property) {
      if (!same_word(property.name, "momenta")) return vector_at(property, "velocity");
      Vector3 velocity = vector_at(property, "momentum");
      for (double& component : velocity) component /= mass * femtoseconds_per_ase_time;
      return velocity;
    };
    if (!velocities_.empty()) {
      append(motion_->velocities, agreed(velocities_, "the velocity in Å/fs", velocity_tolerance, velocity_at));
    }
    if (masks_.empty()) return;
    for (const double fixed : agreed(masks_, "being fixed", 0, [&](const Property& p) { return fixed_at(p); })) {
      motion_->fixed.push_back(fixed != 0 ? 1 : 0);
    }
  }

  Frame& frame_;
  Kinematics* motion_;
  bool cross_checks_;
  std::optional<std::size_t> total_;  // Unknown in plain XYZ, which may have further columns.
  Properties species_, positions_, forces_, masses_, velocities_, masks_, others_;
  std::vector<std::string_view> fields_;
};

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

/// With `motion`, that is read in place of the labels.
Frame parse(const FrameText& text, const std::string& file, const LabelKeys& keys, Kinematics* motion) {
  Frame frame;
  frame.file = file;
  frame.number = text.number;
  frame.line = text.line;
  frame.first_atom = static_cast<int>(text.first_atom);
  std::string_view rest = text.lines;
  int atom = -1;  // The comment stands where that atom would.
  try {
    const std::string_view line = take_line(rest);
    const XyzComment comment(line);
    XyzAtoms atoms(comment, keys, frame, motion);
    frame.cell = cell_of(comment);
    if (keys.cross_checks && !comment.find("Lattice") && !comment.find("pbc")) refuse_unread_cell(line);
    if (motion == nullptr) read_labels(comment, keys, frame);
    frame.other_keys = other_keys_of(comment);
    frame.elements.reserve(text.atoms);
    frame.positions.reserve(3 * text.atoms);
    for (atom = 0; atom < text.atoms; ++atom) atoms.read(take_line(rest));
  } catch (const InputError& error) {
    frame.refuse(error.what(), atom);
  }
  if (text.atoms > 0) refuse_overlaps(frame);
  return frame;
}

}  // namespace

Frame parse_frame(const FrameText& text, const std::string& file, const LabelKeys& keys) {
  return parse(text, file, keys, nullptr);
}

Frame parse_moving_frame(const FrameText& text, const std::string& file, bool cross_checks, Kinematics& motion) {
  return parse(text, file, {.cross_checks = cross_checks}, &motion);
}

}  // namespace millrace::potential::detail
