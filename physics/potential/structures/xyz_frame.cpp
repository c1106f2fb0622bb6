#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <span>

#include "core/config/detail/words.hpp"
#include "core/error.hpp"
#include "core/particles/detail/neighbor_search.hpp"
#include "physics/potential/structures/elements.hpp"
#include "physics/potential/structures/fields.hpp"
#include "physics/potential/structures/motion.hpp"
#include "physics/potential/structures/xyz_comment.hpp"
#include "physics/potential/structures/xyz_reader.hpp"

namespace millrace::potential::detail {
namespace {

using millrace::detail::cite;

constexpr double kilobar_per_ev_per_cubic_angstrom = 1602.1766208;
constexpr double femtoseconds_per_ase_time = 10.180505671;

/// Where the properties that matter start on an atom's line.
struct Columns {
  std::size_t species = 0, position = 1;
  std::optional<std::size_t> force{};
  /// Unknown in plain XYZ, which may have further columns.
  std::optional<std::size_t> total{};
  std::optional<std::size_t> mass{}, velocity{}, momentum{};
};

class Properties {
 public:
  explicit Properties(std::string_view text) {
    std::vector<std::string_view> parts;
    for (std::size_t start = 0; start < text.size();) {
      const std::size_t end = std::min(text.find(':', start), text.size());
      parts.push_back(millrace::detail::trim(text.substr(start, end - start)));
      start = end + 1;
    }
    for (std::size_t i = 0; i < parts.size(); i += 3) {
      const std::int64_t width = i + 2 < parts.size() ? whole_number(parts[i + 2]).value_or(0) : 0;
      if (width < 1 || width > 1'000'000) {
        throw InputError(fmt::format("Properties={} is not a series of name:kind:width", cite(text)));
      }
      all_.push_back({parts[i], total_, static_cast<std::size_t>(width)});
      total_ += static_cast<std::size_t>(width);
    }
  }

  [[nodiscard]] std::size_t total() const { return total_; }

  /// The first column of the first of the names that is there.
  [[nodiscard]] std::optional<std::size_t> find(std::initializer_list<std::string_view> names,
                                                std::size_t width) const {
    for (const std::string_view name : names) {
      for (const Property& property : all_) {
        if (!same_word(property.name, name)) continue;
        if (property.width == width) return property.first;
        throw InputError(fmt::format("the property {} has {} columns instead of {}", name, property.width, width));
      }
    }
    return std::nullopt;
  }

 private:
  struct Property {
    std::string_view name;
    std::size_t first, width;
  };
  std::vector<Property> all_;
  std::size_t total_ = 0;
};

Columns columns_of(const XyzComment& comment, const LabelKeys& keys, bool moving) {
  const std::optional<std::string_view> text = comment.find("Properties");
  if (!text) return {};
  const Properties properties(*text);
  const auto species = properties.find({"species", "symbols", "element", "Z", "numbers"}, 1);
  const auto position = properties.find({"pos", "positions"}, 3);
  if (!species || !position) throw InputError(fmt::format("Properties lacks {}", species ? "pos:R:3" : "species:S:1"));
  if (moving) {
    return {.species = *species,
            .position = *position,
            .total = properties.total(),
            .mass = properties.find({"mass", "masses"}, 1),
            .velocity = properties.find({"vel", "velo", "velocities"}, 3),
            .momentum = properties.find({"momenta"}, 3)};
  }
  const auto force = keys.forces.empty() ? properties.find({"forces", "force"}, 3) : properties.find({keys.forces}, 3);
  return {*species, *position, force, properties.total()};
}

bool truth_of(std::string_view word) {
  if (same_word(word, "T") || same_word(word, "true") || word == "1") return true;
  if (same_word(word, "F") || same_word(word, "false") || word == "0") return false;
  throw InputError(fmt::format("pbc holds {}, which is neither T nor F", cite(word)));
}

Cell cell_of(const XyzComment& comment) {
  Cell cell;
  const std::vector<double> lattice = comment.numbers("Lattice", 9);
  for (std::size_t i = 0; i < lattice.size(); ++i) cell.vectors[i / 3][i % 3] = lattice[i];
  cell.periodic.fill(!lattice.empty());
  const std::vector<std::string_view> pbc = comment.items("pbc");
  if (!pbc.empty() && pbc.size() != 3) throw InputError("pbc must be three letters in quotes, such as \"T T F\"");
  for (std::size_t axis = 0; axis < pbc.size(); ++axis) cell.periodic[axis] = truth_of(pbc[axis]);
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

std::optional<Tensor3> virial_of(const XyzComment& comment, const LabelKeys& keys, double volume) {
  // A stress that the user named outranks a virial that merely has the usual name.
  const bool stress_only = keys.virial.empty() && !keys.stress.empty();
  if (!stress_only) {
    const std::vector<double> given = comment.numbers(keys.virial.empty() ? "virial" : keys.virial, 9);
    if (!given.empty()) {
      Tensor3 virial{};
      std::copy(given.begin(), given.end(), virial.begin());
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

int element_of(std::string_view field) {
  if (const std::optional<int> z = atomic_number(field)) return *z;
  const std::int64_t z = whole_number(field).value_or(0);
  if (z < 1 || z > last_element) throw InputError(fmt::format("unknown element {}", cite(field)));
  return static_cast<int>(z);
}

void append_vector(const std::string_view* fields, std::string_view what, std::vector<double>& values) {
  for (int axis = 0; axis < 3; ++axis) {
    const std::optional<double> value = finite_number(fields[axis]);
    if (!value)
      throw InputError(fmt::format("the {} holds {}, which is not a finite number", what, cite(fields[axis])));
    values.push_back(*value);
  }
}

void read_atom(const std::vector<std::string_view>& fields, const Columns& columns, Frame& frame) {
  if (columns.total ? fields.size() != *columns.total : fields.size() < 4) {
    throw InputError(fmt::format("the line has {} columns, but {} {}", fields.size(),
                                 columns.total ? "Properties lists" : "an atom needs", columns.total.value_or(4)));
  }
  frame.elements.push_back(element_of(fields[columns.species]));
  append_vector(&fields[columns.position], "position", frame.positions);
  if (columns.force) append_vector(&fields[*columns.force], "force", frame.forces);
}

void read_motion(const std::vector<std::string_view>& fields, const Columns& columns, int element, Motion& motion) {
  const double mass = columns.mass ? finite_number(fields[*columns.mass]).value_or(0) : standard_mass(element);
  if (columns.mass && (mass < 1e-3 || mass > 1e30)) {
    throw InputError(fmt::format("the mass is {}; it must be from 0.001 to 1e30 amu", cite(fields[*columns.mass])));
  }
  motion.masses.push_back(mass);
  motion.masses_given = motion.masses_given || mass != standard_mass(element);
  if (columns.velocity) {
    append_vector(&fields[*columns.velocity], "velocity", motion.velocities);
  } else if (columns.momentum) {
    append_vector(&fields[*columns.momentum], "momentum", motion.velocities);
    for (double& velocity : std::span(motion.velocities).last(3)) velocity /= mass * femtoseconds_per_ase_time;
  }
}

void refuse_overlaps(const Frame& frame) {
  std::optional<millrace::detail::NeighborSearch> search;
  try {
    search.emplace(frame.cell, frame.positions, overlap_distance);
  } catch (const InputError& error) {
    frame.refuse(error.what());
  }
  std::vector<int> found;
  for (int atom = 0; atom < frame.atoms(); ++atom) {
    search->find(atom, found);
    if (found.empty()) continue;
    const int other = search->particle_of(found[0]);
    const Vector3 apart =
        millrace::detail::add_scaled(search->position(found[0]), -1, search->position(search->site_of(atom)));
    frame.refuse(fmt::format("atom {} overlaps {}atom {} (line {}): they are {:.3g} Å apart", atom + 1,
                             found[0] == search->site_of(other) ? "" : "a periodic image of ", other + 1,
                             frame.line + 2 + other, std::hypot(apart[0], apart[1], apart[2])),
                 atom);
  }
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

/// With `motion`, that is read in place of the labels.
Frame parse(const FrameText& text, const std::string& file, const LabelKeys& keys, Motion* motion) {
  Frame frame;
  frame.file = file;
  frame.number = text.number;
  frame.line = text.line;
  std::string_view rest = text.lines;
  int atom = -1;  // The comment stands where that atom would.
  try {
    const XyzComment comment(take_line(rest));
    const Columns columns = columns_of(comment, keys, motion != nullptr);
    frame.cell = cell_of(comment);
    if (motion == nullptr) read_labels(comment, keys, frame);
    frame.other_keys = other_keys_of(comment);
    frame.elements.reserve(text.atoms);
    frame.positions.reserve(3 * text.atoms);
    frame.forces.reserve(columns.force ? 3 * text.atoms : 0);
    std::vector<std::string_view> fields;
    for (atom = 0; atom < text.atoms; ++atom) {
      split_fields(take_line(rest), fields);
      read_atom(fields, columns, frame);
      if (motion != nullptr) read_motion(fields, columns, frame.elements.back(), *motion);
    }
  } catch (const InputError& error) {
    frame.refuse(error.what(), atom);
  }
  refuse_overlaps(frame);
  return frame;
}

}  // namespace

Frame parse_frame(const FrameText& text, const std::string& file, const LabelKeys& keys) {
  return parse(text, file, keys, nullptr);
}

Frame parse_moving_frame(const FrameText& text, const std::string& file, Motion& motion) {
  return parse(text, file, {}, &motion);
}

}  // namespace millrace::potential::detail
