#include "physics/potential/md/system.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <set>

#include "core/error.hpp"
#include "core/random.hpp"
#include "physics/potential/md/structure.hpp"
#include "physics/potential/nep/model_file.hpp"
#include "physics/potential/structures/elements.hpp"
#include "physics/potential/structures/fields.hpp"

namespace millrace::potential::detail::md {
namespace {

constexpr double most_atoms = 5e8;
constexpr std::size_t most_models = 64;
constexpr const char* cell_moves_fixed_atoms =
    "the structure has fixed atoms, which a changing cell would move; keep the cell as it is, or set "
    "fixed.follow_cell=true to fix their fractional coordinates";

template <class Values>
void add_to_hash(std::uint64_t& hash, const Values& values) {
  for (const double value : values) hash = internal::mix_bits(hash ^ std::bit_cast<std::uint64_t>(value));
}

void add_model_to_hash(std::uint64_t& hash, const NepModel& model) {
  const NepArchitecture& shape = model.architecture;
  for (const std::vector<double>* values :
       {&model.parameters, &model.scaler, &model.energy_offsets, &shape.radial.cutoffs, &shape.angular.cutoffs}) {
    add_to_hash(hash, *values);
  }
  add_to_hash(hash, shape.elements);
  add_to_hash(hash, std::array{model.zbl.inner, model.zbl.outer, model.zbl.factor});
  for (const auto& row : model.zbl.table) add_to_hash(hash, row);
}

/// Collective. Lets the parts of the structure `add` to the hash in their order.
template <class Add>
void add_in_turn(const Communicator& comm, const Structure& structure, std::uint64_t& hash, const Add& add) {
  for (int rank = 0; rank < comm.size() && structure.parts.size(rank) > 0; ++rank) {
    if (rank == comm.rank()) add();
    comm.broadcast(std::as_writable_bytes(std::span(&hash, 1)), rank);
  }
}

void hash_inputs(const Communicator& comm, const Structure& structure, System& system) {
  System::Facts& facts = system.facts;
  const Frame& frame = structure.frame;
  const auto add = [&](std::uint64_t& hash, const auto& values) {
    add_in_turn(comm, structure, hash, [&] { add_to_hash(hash, values); });
  };
  add(facts.structure_hash, frame.elements);
  add(facts.structure_hash, structure.motion.masses);
  for (const NepModel& model : system.models) add_model_to_hash(facts.inputs_hash, model);
  add(facts.inputs_hash, frame.positions);
  add_to_hash(facts.inputs_hash, frame.cell.periodic);
  for (const Vector3& vector : frame.cell.vectors) add_to_hash(facts.inputs_hash, vector);
  facts.all_inputs_hash = facts.inputs_hash;
  add(facts.all_inputs_hash, structure.motion.velocities);
  add_in_turn(comm, structure, facts.all_inputs_hash, [&] {
    for (const std::string& row : frame.other_columns.rows) add_to_hash(facts.all_inputs_hash, row);
  });
}

double replicated_atoms(const Config& config, const Structure& structure, const std::vector<std::int64_t>& copies) {
  auto atoms = static_cast<double>(structure.parts.total());
  for (int axis = 0; axis < 3; ++axis) {
    atoms *= static_cast<double>(copies[axis]);
    if (copies[axis] > 1 && !structure.frame.cell.periodic[axis]) {
      config.reject("replicate", fmt::format("the structure is not periodic along vector {}", axis + 1));
    }
  }
  if (atoms > most_atoms) {
    config.reject("replicate", fmt::format("that makes {:.3g} atoms, and the limit is {:.3g}", atoms, most_atoms));
  }
  return atoms;
}

/// Collective. The small numbers of all ranks, one after the other.
template <class T>
std::vector<std::uint8_t> joined(const Communicator& comm, const std::vector<T>& own) {
  std::vector<std::uint8_t> all;
  for (const std::string& part : comm.all_gather(std::string(own.begin(), own.end()))) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// Collective. Given `width` values for each atom of this rank's part of the structure, returns those of the atoms that
/// its first ids are copies of, each once; later ids repeat them.
template <class T>
std::vector<T> originals_of(const Communicator& comm, const Partition& parts, const Partition& ids,
                            const std::vector<T>& part, std::int64_t width) {
  const std::int64_t atoms = parts.total();
  const int me = comm.rank();
  std::vector<T> originals(std::min(atoms, ids.size(me)) * width);
  // Calls `visit(place in the giver's part, place among the taker's originals, count)`.
  const auto for_each_run = [&](int giver, int taker, const auto& visit) {
    const std::int64_t first = ids.begin(taker) % atoms, last = first + std::min(atoms, ids.size(taker));
    for (const std::int64_t lap : {std::int64_t{0}, atoms}) {
      const std::int64_t given = lap + parts.begin(giver);
      const std::int64_t begin = std::max(first, given), end = std::min(last, lap + parts.end(giver));
      if (begin < end && width > 0) visit((begin - given) * width, (begin - first) * width, (end - begin) * width);
    }
  };
  Requests requests;
  for (int peer = 0; peer < comm.size(); ++peer) {
    for_each_run(peer, me, [&](std::int64_t from, std::int64_t to, std::size_t count) {
      if (peer == me) std::copy_n(&part[from], count, &originals[to]);
      if (peer != me) comm.receive(std::as_writable_bytes(std::span(&originals[to], count)), peer, 0, requests);
    });
    for_each_run(me, peer, [&](std::int64_t from, std::int64_t /*to*/, std::size_t count) {
      if (peer != me) comm.send(std::as_bytes(std::span(&part[from], count)), peer, 0, requests);
    });
  }
  requests.wait("the atoms of the structure");
  return originals;
}

/// Copy follows copy, with the last cell vector running fastest.
HostParticles replicate(const Communicator& comm, const Structure& structure, const System& system,
                        const std::vector<std::int64_t>& copies) {
  const Partition ids = internal::id_shares(system.facts.atoms, comm.size());
  const auto originals = [&](const std::vector<double>& part, int width) {
    return originals_of(comm, structure.parts, ids, part, width);
  };
  const std::vector<double> positions = originals(structure.frame.positions, 3);
  const std::vector<double> velocities = originals(structure.motion.velocities, structure.has_velocities ? 3 : 0);
  const std::vector<double> masses = originals(structure.motion.masses, 1);
  const std::int64_t count = ids.size(comm.rank());
  HostParticles particles = internal::empty_share(comm, system.facts.atoms);
  particles.cell = system.facts.first_cell;
  particles.types.resize(count);
  particles.masses.resize(count);
  particles.positions.resize(3 * count);
  particles.velocities.resize(structure.has_velocities ? 3 * count : 0);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t id = particles.first_id + i, copy = id / structure.parts.total(), atom = i % std::ssize(masses);
    const std::array index{copy / (copies[1] * copies[2]), copy / copies[2] % copies[1], copy % copies[2]};
    Vector3 shift{};
    for (int axis = 0; axis < 3; ++axis) {
      shift = internal::add_scaled(shift, static_cast<double>(index[axis]), structure.frame.cell.vectors[axis]);
    }
    particles.types[i] =
        static_cast<int>(std::ranges::find(system.elements, system.element_of(id)) - system.elements.begin());
    particles.masses[i] = masses[atom];
    for (int k = 0; k < 3; ++k) particles.positions[3 * i + k] = positions[3 * atom + k] + shift[k];
    if (structure.has_velocities) std::copy_n(&velocities[3 * atom], 3, &particles.velocities[3 * i]);
  }
  return particles;
}

void read_models(const Communicator& comm, const StartKeys& start, const Frame& frame, System& system) {
  for (const std::filesystem::path& path : start.models) {
    NepModel& model = system.models.emplace_back();
    comm.on_root([&] { model = read_nep(path); }, "rank 0 to read the model");
    broadcast(comm, model);
    comm.fail_together([&] {
      try {
        static_cast<void>(model.architecture.types_of(frame));
      } catch (const InputError& error) {
        throw InputError(fmt::format("{} ({})", error.what(), path.string()));
      }
    });
  }
}

D3Model read_dispersion(const Config& config, const StartKeys& start, const Communicator& comm,
                        const std::vector<int>& elements) {
  const Statement statement = statement_of(config, "dftd3", "dftd3", start.dftd3);
  statement.require_count(3, 3);
  D3Model model;
  comm.on_root([&] {
    try {
      model = read_d3_model(start.dftd3_tables.empty() ? default_d3_tables() : start.dftd3_tables, statement.value(0),
                            elements);
    } catch (const InputError& error) {
      statement.refuse(error.what());
    }
  });
  for (std::vector<double>* table : {&model.radii, &model.moments, &model.coordination, &model.c6})
    comm.broadcast(*table);
  for (double* value : {&model.s6, &model.s8, &model.a1, &model.a2})
    comm.broadcast(std::as_writable_bytes(std::span(value, 1)));
  model.references = static_cast<int>(model.coordination.size() / elements.size());
  model.cutoff = statement.number(1, "the cutoff in Å", 1, 50);
  model.bond_cutoff = statement.number(2, "the cutoff in Å", 1, 50);
  return model;
}

void take_census(const Communicator& comm, const Structure& structure, System& system) {
  System::Facts& facts = system.facts;
  const std::int64_t copies = facts.atoms / structure.parts.total();
  system.elements_of_copy = joined(comm, structure.frame.elements);
  std::array<std::int64_t, last_element + 1> counts{};
  for (const int element : system.elements_of_copy) counts.at(element) += copies;
  for (int element = 1; element <= last_element; ++element) {
    if (counts.at(element) == 0) continue;
    system.elements.push_back(element);
    system.atoms_of_type.push_back(counts.at(element));
  }
  std::vector<std::uint8_t> fixed = joined(comm, structure.motion.fixed);
  if (std::ranges::count(fixed, 1) > 0) system.fixed_of_copy = std::move(fixed);
  facts.has_own_masses = comm.all_reduce(structure.motion.masses_given ? 1 : 0, ReduceOp::max) != 0;
  facts.has_velocities = structure.has_velocities;

  KeptColumns& columns = system.other_columns;
  columns.headings = structure.frame.other_columns.headings;
  for (const std::string& row : structure.frame.other_columns.rows) columns.width = std::max(columns.width, row.size());
  columns.width = comm.all_reduce(columns.width, ReduceOp::max);
}

/// T and F are 1 and 0.
std::optional<double> value_of(std::string_view cell) {
  if (same_word(cell, "T") || same_word(cell, "true")) return 1;
  if (same_word(cell, "F") || same_word(cell, "false")) return 0;
  return finite_number(cell);
}

void keep_columns(const Communicator& comm, const Structure& structure, System& system) {
  KeptColumns& columns = system.other_columns;
  if (columns.headings.empty()) return;
  std::vector<char> padded(structure.frame.elements.size() * columns.width);
  char* place = padded.data();
  for (const std::string& row : structure.frame.other_columns.rows)
    row.copy(std::exchange(place, place + columns.width), row.size());
  const Partition ids = internal::id_shares(system.facts.atoms, comm.size());
  columns.text = originals_of(comm, structure.parts, ids, padded, static_cast<std::int64_t>(columns.width));

  std::set<std::string> names{"", "."};
  std::size_t next = 0;
  for (const OtherColumns::Heading& heading : columns.headings) {
    KeptColumns::Numbers numbers{heading.name, std::exchange(next, next + heading.width), heading.width};
    std::ranges::replace(numbers.name, '/', '_');
    const auto rows = static_cast<std::int64_t>(columns.text.size() / columns.width);
    const bool all_numbers =
        !same_word(heading.kind, "S") && columns.values_of(numbers, rows).size() == rows * numbers.width;
    if (comm.all_reduce(all_numbers ? 1 : 0, ReduceOp::min) != 0 && names.insert(numbers.name).second) {
      columns.numbers.push_back(numbers);
    }
  }
}

void check_deformation(const Settings& settings, const System& system, const Stage& stage) {
  for (const Statement& statement : stage.statements) {
    const bool deforms = statement.keyword == "deform";
    if (!deforms && statement.keyword != "change_box") continue;
    if (!system.fixed_of_copy.empty() && !settings.start.fixed_follow_cell) statement.refuse(cell_moves_fixed_atoms);
    for (int k = 0; k < 3; ++k) {
      if ((deforms && stage.method.lengthening[k] == 0) || std::abs(system.facts.first_cell.vectors[k][k]) > 1e-6)
        continue;
      statement.refuse(fmt::format("vector {} of the Lattice has no length along {}", k + 1, "xyz"[k]));
    }
  }
}

}  // namespace

std::string_view KeptColumns::row_of(std::int64_t own_atom) const {
  if (text.empty()) return {};
  const std::string_view row(&text[own_atom * width % text.size()], width);
  return row.substr(0, row.find_last_not_of('\0') + 1);
}

std::vector<double> KeptColumns::values_of(const Numbers& column, std::int64_t own_atoms) const {
  std::vector<double> values;
  std::vector<std::string_view> cells;
  for (std::int64_t atom = 0; atom < own_atoms; ++atom) {
    split_fields(row_of(atom), cells);
    for (const std::string_view cell : std::span(cells).subspan(column.first, column.width)) {
      const std::optional<double> value = value_of(cell);
      if (!value) return {};
      values.push_back(*value);
    }
  }
  return values;
}

Roles System::roles_in(const Stage& stage) const {
  Roles roles{std::ssize(elements_of_copy), fixed_of_copy};
  const auto hold = [&](const Statement* statement, std::size_t values, FixedAtoms::Flag flag) {
    if (statement == nullptr) return;
    const bool has_method = statement->values.size() > values;
    const Selection group = has_method ? groups.group_at(*statement, 0, 1) : groups.group_at(*statement, {}, 0);
    roles.held.resize(3 * roles.atoms_of_copy);
    for (std::int64_t atom = 0; atom < roles.atoms_of_copy; ++atom) {
      if (groups.place(atom, group) != 0) continue;
      const std::span own = std::span(roles.held).subspan(3 * atom, 3);
      if (flag == FixedAtoms::towed && std::ranges::max(own) != 0) statement->refuse("some of those atoms are fixed");
      std::ranges::fill(own, flag);
    }
  };
  hold(stage.statement("fix"), 1, FixedAtoms::fixed);
  hold(stage.statement("move"), 4, FixedAtoms::towed);

  const Statement* const heat = stage.statement("heat");
  if (heat != nullptr) roles.baths.assign(roles.atoms_of_copy, Roles::no_bath);
  for (std::uint8_t bath = 0; heat != nullptr && bath < 2; ++bath) {
    const Selection group = groups.group_at(*heat, {}, bath);
    const FixedAtoms held = roles.fixed();
    for (std::int64_t atom = 0; atom < roles.atoms_of_copy; ++atom) {
      const bool is_free = !held.holds(atom, 0) && !held.holds(atom, 1) && !held.holds(atom, 2);
      if (is_free && groups.place(atom, group) == 0) roles.baths[atom] = bath;
    }
    if (copies() * std::ranges::count(roles.baths, bath) < 2) {
      heat->refuse(fmt::format("group {} has fewer than two atoms that are free to move", group.first));
    }
  }
  return roles;
}

Method System::method_of(const Stage& stage, const Roles& roles) const {
  Method method = stage.method;
  method.atoms = static_cast<double>(facts.atoms);
  // Only Langevin's forces and fixed atoms change the momentum, and in open space the angular one.
  const bool keeps_momentum = method.thermostat != Thermostat::langevin && facts.atoms > 1;
  std::int64_t freedoms = keeps_momentum && is_open() && roles.held.empty() ? -3 : 0;
  bool gives_way = false;
  for (int k = 0; k < 3; ++k) {
    const std::int64_t held = copies() * roles.fixed().count_along(k);
    freedoms += facts.atoms - held - (keeps_momentum && held == 0 ? 1 : 0);
    method.strained[k] = method.strained[k] && facts.first_cell.periodic.at(k);
    gives_way = gives_way || method.strained[k] || (method.straining == Straining::full && method.strained[3 + k]);
  }
  if (!gives_way) method.straining = Straining::fixed;
  method.freedoms = std::max(static_cast<double>(freedoms), 1.0);
  for (int bath = 0; bath < 2; ++bath) {
    method.bath_atoms[bath] = static_cast<double>(copies() * std::ranges::count(roles.baths, bath));
  }
  return method;
}

System read_system(const Context& context, const Settings& settings, HostParticles& particles) {
  const Config& config = context.config;
  const Communicator& comm = context.comm;
  const StartKeys& start = settings.start;
  if (start.models.size() > most_models)
    config.reject("model", fmt::format("a committee has at most {} models", most_models));
  const Structure structure = read_structure(config, settings, comm);
  System system;
  System::Facts& facts = system.facts;
  facts.atoms = static_cast<std::int64_t>(replicated_atoms(config, structure, start.replicate));
  facts.first_cell = structure.frame.cell;
  for (int axis = 0; axis < 3; ++axis) {
    for (double& x : facts.first_cell.vectors[axis]) x *= static_cast<double>(start.replicate[axis]);
  }
  read_models(comm, start, structure.frame, system);
  take_census(comm, structure, system);
  if (config.has("dftd3")) system.dispersion = read_dispersion(config, start, comm, system.elements);
  require_memory(context, settings, system, structure.sample());
  if (std::ranges::any_of(settings.course.stages(), [](const Stage& stage) { return !stage.statements.empty(); })) {
    system.groups = Groups(comm, structure.frame, system.copies());
  }

  hash_inputs(comm, structure, system);
  keep_columns(comm, structure, system);
  particles = replicate(comm, structure, system, start.replicate);
  facts.mass =
      internal::sum_over(comm, particles, 1, [&](std::int64_t i, double* sum) { *sum += particles.masses[i]; })[0];
  stop_fixed_atoms(particles, system.fixed_atoms());
  if (facts.has_velocities && facts.atoms > structure.parts.total() && !start.copy_velocities) {
    part_copies(comm, particles, static_cast<std::uint64_t>(config.integer("seed")), system.fixed_atoms());
  }
  return system;
}

void check_cell(const Config& config, const Settings& settings, const System& system) {
  const Cell& cell = system.facts.first_cell;
  const bool has_rdf = settings.output.wants(rdf_file);
  if (has_rdf && !system.has_volume()) {
    config.reject("output.rdf",
                  "a radial distribution needs a density, and the structure has no Lattice with a volume");
  }
  const double reach = settings.output.rdf_radius + settings.limits.skin;
  if (has_rdf && internal::basis_of(cell).images_within(reach) > internal::most_images) {
    config.reject("analysis.rdf_radius", "that reaches too many images of so thin a cell; lower it, or set replicate");
  }
  if (system.fixed_of_copy.empty()) config.reject_if_changed("fixed.", "the structure has no fixed atoms");
  for (const Stage& stage : settings.course.stages()) {
    if (!stage.statements.empty()) static_cast<void>(system.roles_in(stage));
    check_deformation(settings, system, stage);
    if (stage.method.straining == Straining::fixed) continue;
    if (system.is_open() || !system.has_volume()) {
      config.reject(stage.cell_key, "a pressure needs a periodic structure whose Lattice has a volume");
    }
    if (!system.fixed_of_copy.empty() && !settings.start.fixed_follow_cell) {
      config.reject(stage.cell_key, cell_moves_fixed_atoms);
    }
    for (int open = 0; open < 3; ++open) {
      if (cell.periodic[open]) continue;
      if (stage.method.straining == Straining::full) {
        config.reject(stage.cell_key, "this needs a structure that is periodic in all directions");
      }
      for (int axis = 0; axis < 3; ++axis) {
        if (!cell.periodic[axis] || std::abs(cell.vectors[axis][open]) < 1e-6) continue;
        config.reject(stage.cell_key, fmt::format("with vector {} open, the periodic vectors must be normal to {}",
                                                  open + 1, "xyz"[open]));
      }
    }
  }
}

}  // namespace millrace::potential::detail::md
