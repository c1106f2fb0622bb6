#include "physics/potential/md/system.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <numbers>
#include <numeric>

#include "core/comm/communicator.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/memory.hpp"
#include "core/error.hpp"
#include "core/exec/stream.hpp"
#include "core/particles/detail/cell_basis.hpp"
#include "core/random.hpp"
#include "physics/potential/nep/model_file.hpp"
#include "physics/potential/structures/motion.hpp"

namespace millrace::potential::detail::md {
namespace {

/// Rank 0 holds the whole system twice while it writes a frame, and the frame's text.
constexpr double host_bytes_per_atom = 400;
/// Without ghosts and lists. Rank 0's device also takes each atom's state and record before it deals them out.
constexpr double device_bytes_per_atom = 380, dealt_bytes_per_atom = 220;
constexpr std::size_t most_models = 64;

template <class Values>
void add_to_hash(std::uint64_t& hash, const Values& values) {
  for (const double value : values) hash = millrace::detail::mix_bits(hash ^ std::bit_cast<std::uint64_t>(value));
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

FrameText chosen_frame(const Config& config) {
  const std::int64_t wanted = config.has("frame") ? config.integer("frame") : 1;
  XyzReader reader(config.path("structure"));
  std::deque<FrameText> latest;
  std::int64_t frames = 0;
  while (std::optional<FrameText> text = reader.next()) {
    frames = text->number;
    if (frames == wanted) {
      if (!config.has("frame") && reader.next()) {
        millrace::detail::notice("the structure file has several frames; this is the first, and frame=-1 the last");
      }
      return std::move(*text);
    }
    if (wanted > 0) continue;
    latest.push_back(std::move(*text));
    if (std::ssize(latest) + wanted > 0) latest.pop_front();
  }
  if (wanted > 0 || frames + wanted < 0) config.reject("frame", fmt::format("the file has {} frames", frames));
  return std::move(latest.front());
}

double replicated_atoms(const Config& config, const Frame& frame) {
  const std::vector<std::int64_t> copies = config.integers("replicate");
  double atoms = frame.atoms();
  for (int axis = 0; axis < 3; ++axis) {
    atoms *= static_cast<double>(copies[axis]);
    if (copies[axis] > 1 && !frame.cell.periodic[axis]) {
      config.reject("replicate", fmt::format("the structure is not periodic along vector {}", axis + 1));
    }
  }
  if (atoms > most_atoms) {
    config.reject("replicate", fmt::format("that makes {:.3g} atoms, and the limit is {:.3g}", atoms, most_atoms));
  }
  return atoms;
}

/// Copy follows copy, with the last cell vector running fastest.
Particles replicate(const Frame& frame, const Motion& motion, const std::vector<int>& elements,
                    const std::vector<std::int64_t>& copies) {
  Particles particles;
  const std::int64_t count = copies[0] * copies[1] * copies[2];
  const auto atoms = static_cast<std::size_t>(count * frame.atoms());
  particles.types.reserve(atoms);
  particles.masses.reserve(atoms);
  particles.positions.reserve(3 * atoms);
  particles.velocities.reserve(motion.velocities.size() * count);
  particles.cell = frame.cell;
  for (int axis = 0; axis < 3; ++axis) {
    for (double& x : particles.cell.vectors[axis]) x *= static_cast<double>(copies[axis]);
  }
  for (std::int64_t copy = 0; copy < count; ++copy) {
    const std::array index{copy / (copies[1] * copies[2]), copy / copies[2] % copies[1], copy % copies[2]};
    Vector3 shift{};
    for (int axis = 0; axis < 3; ++axis) {
      shift = millrace::detail::add_scaled(shift, static_cast<double>(index[axis]), frame.cell.vectors[axis]);
    }
    for (int atom = 0; atom < frame.atoms(); ++atom) {
      particles.types.push_back(static_cast<int>(std::ranges::find(elements, frame.elements[atom]) - elements.begin()));
      for (int k = 0; k < 3; ++k) particles.positions.push_back(frame.positions[3 * atom + k] + shift[k]);
    }
    particles.masses.insert(particles.masses.end(), motion.masses.begin(), motion.masses.end());
    particles.velocities.insert(particles.velocities.end(), motion.velocities.begin(), motion.velocities.end());
  }
  return particles;
}

void read_models(const Config& config, const Frame& frame, System& system) {
  for (const std::filesystem::path& path : config.paths("model")) {
    const NepModel& model = system.models.emplace_back(read_nep(path));
    try {
      static_cast<void>(model.architecture.types_of(frame));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{} ({})", error.what(), path.string()));
    }
    add_model_to_hash(system.facts.inputs_hash, model);
  }
}

/// What the lists must hold at least, if the atoms fill a periodic cell.
double neighbors_per_atom(const Config& config, const Frame& frame, const NepModel& model) {
  if (frame.cell.periodic != std::array{true, true, true}) return 0;
  const double radius = std::ranges::min(model.architecture.radial.cutoffs) + config.real("neighbors.skin");
  return 4 * std::numbers::pi / 3 * radius * radius * radius * frame.atoms() / frame.cell.volume();
}

void require_memory(const Context& context, double atoms, double neighbors) {
  const Communicator& comm = context.comm;
  const double on_root = comm.rank() == 0 ? atoms : 0;
  const double device =
      std::max(atoms / comm.size() * (device_bytes_per_atom + sizeof(int) * neighbors), on_root * dealt_bytes_per_atom);
  millrace::detail::require_host_memory(comm, on_root * host_bytes_per_atom + (on_gpu ? 0 : device), "the structure");
  if (on_gpu) context.require_memory(device);
}

}  // namespace

bool System::is_open() const { return facts.first_cell.periodic == std::array{false, false, false}; }

double System::freedoms(Thermostat thermostat) const {
  const double all = 3 * static_cast<double>(facts.atoms);
  if (thermostat == Thermostat::langevin || facts.atoms == 1) return all;
  return std::max(all - (is_open() ? 6 : 3), 1.0);
}

System read_system(const Context& context, Particles& particles) {
  const Config& config = context.config;
  const Communicator& comm = context.comm;
  const std::size_t models = config.paths("model").size();
  if (models > most_models) config.reject("model", fmt::format("a committee has at most {} models", most_models));
  System system;
  System::Facts& facts = system.facts;
  Frame frame;
  Motion motion;
  double neighbors = 0;
  const auto read = [&] {
    frame = parse_moving_frame(chosen_frame(config), config.path("structure").string(), motion);
    facts.atoms = static_cast<std::int64_t>(replicated_atoms(config, frame));
    read_models(config, frame, system);
    neighbors = neighbors_per_atom(config, frame, system.models.front());
  };
  comm.on_root(read, "rank 0 to read the structure and the model");
  require_memory(context, static_cast<double>(comm.all_reduce(facts.atoms, ReduceOp::max)),
                 comm.all_reduce(neighbors, ReduceOp::max));

  comm.on_root([&] {
    system.elements_of_copy = frame.elements;
    system.elements = frame.elements;
    std::ranges::sort(system.elements);
    system.elements.erase(std::unique(system.elements.begin(), system.elements.end()), system.elements.end());
    particles = replicate(frame, motion, system.elements, config.integers("replicate"));
    system.atoms_of_type.resize(system.elements.size());
    for (const int type : particles.types) ++system.atoms_of_type[type];
    facts.mass = std::accumulate(particles.masses.begin(), particles.masses.end(), 0.0);
    facts.has_own_masses = motion.masses_given;
    facts.first_cell = particles.cell;
    add_to_hash(facts.structure_hash, frame.elements);
    add_to_hash(facts.structure_hash, motion.masses);
    add_to_hash(facts.inputs_hash, frame.positions);
    add_to_hash(facts.inputs_hash, frame.cell.periodic);
    for (const Vector3& vector : frame.cell.vectors) add_to_hash(facts.inputs_hash, vector);
  });
  comm.broadcast(std::as_writable_bytes(std::span(&facts, 1)));
  comm.broadcast(system.elements);
  comm.broadcast(system.elements_of_copy);
  comm.broadcast(system.atoms_of_type);
  system.models.resize(models);
  for (NepModel& model : system.models) broadcast(comm, model);
  return system;
}

void check_cell(const Config& config, const System& system, const std::vector<Stage>& stages) {
  const Cell& cell = system.facts.first_cell;
  if (config.has("output.rdf") && !system.has_volume()) {
    config.reject("output.rdf",
                  "a radial distribution needs a density, and the structure has no Lattice with a volume");
  }
  const double reach = config.real("analysis.rdf_radius") + config.real("neighbors.skin");
  if (config.has("output.rdf") &&
      millrace::detail::basis_of(cell).images_within(reach) > millrace::detail::most_images) {
    config.reject("analysis.rdf_radius", "that reaches too many images of so thin a cell; lower it, or set replicate");
  }
  for (const Stage& stage : stages) {
    if (stage.method.straining == Straining::fixed) continue;
    if (system.is_open() || !system.has_volume()) {
      config.reject(stage.cell_key, "a pressure needs a periodic structure whose Lattice has a volume");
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
