#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/comm/communicator.hpp"
#include "core/comm/placement.hpp"
#include "core/error.hpp"
#include "core/exec/runtime.hpp"
#include "core/exec/stream.hpp"
#include "core/particles/neighbor_search.hpp"
#include "physics/potential/md/system.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail::md {
namespace {

// Bytes for each atom. A device array that has had to grow has a quarter to spare.
constexpr double spare = 1.25;
constexpr double state = 104, record = 120, vectors = 24;
/// The particles of a rank's ids on the host, and the fields of a checkpoint.
constexpr double gathered = 96, saved = 108;
/// Threads' stacks, HDF5's caches, pieces of files and the like, for each process.
constexpr double overhead_bytes = 40e6;

/// What the memory of a run depends on, besides its keys.
struct Crowding {
  double atoms = 0;
  double neighbors = 0;  ///< The most of an atom, within the lists' radius.
  double radius = 0;     ///< Of the lists.
  Cell cell;             ///< After replication.
};

Crowding crowding_of(const System& system, const Frame& frame, double skin) {
  Crowding crowding{.atoms = static_cast<double>(system.facts.atoms), .cell = system.facts.first_cell};
  for (const NepModel& model : system.models) {
    Frame one_of_each;
    one_of_each.elements = system.elements;
    const std::vector<int> types = model.architecture.types_of(one_of_each);
    const std::vector<Reach> reaches = reaches_of(model);
    for (const int a : types) {
      for (const int b : types) {
        crowding.radius = std::max(crowding.radius, std::sqrt(reaches[a * model.architecture.types() + b].far));
      }
    }
  }
  if (const auto& d3 = system.dispersion) crowding.radius = std::max({crowding.radius, d3->cutoff, d3->bond_cutoff});
  crowding.radius += skin;
  try {
    const internal::NeighborSearch search(frame.cell, frame.positions, crowding.radius);
    std::vector<int> found;
    for (int atom = 0; atom < frame.atoms(); atom += frame.atoms() / 1000 + 1) {
      search.find(atom, found);
      crowding.neighbors = std::max(crowding.neighbors, static_cast<double>(found.size()));
    }
  } catch (const InputError& error) {
    frame.refuse(error.what());
  }
  return crowding;
}

/// Atoms and ghosts for each atom of a rank.
double sites_per_atom(double own_atoms, const Crowding& crowding, double radius, int ranks) {
  const double of_cell = internal::basis_of(crowding.cell).images_within(radius);
  if (ranks == 1) return of_cell;
  const double density = 3 * crowding.neighbors / (4 * std::numbers::pi * std::pow(crowding.radius, 3));
  // A ghost has a place on the rank that sends it too.
  return std::max(of_cell, 2 * std::pow(1 + 2 * radius * std::cbrt(density / own_atoms), 3) - 1);
}

/// For each atom of a rank.
double engine_bytes(const Settings& settings, double own_atoms, const Crowding& crowding, int ranks) {
  constexpr double site = 32, ghost = 16, binned_site = site + 16;
  // A keyword may ask for each atom's energy and virial, and D3 has its own and the weights of its references.
  const auto has_keywords = [](const Stage& stage) { return !stage.statements.empty(); };
  const bool per_atom = settings.output.wants(heat_file) || std::ranges::any_of(settings.course.stages(), has_keywords);
  const double further = (per_atom ? 3 * vectors : 0) + (settings.start.dftd3.empty() ? 0 : 2 * vectors);
  const double force_sum = (settings.double_precision ? 2 : 1) * vectors + further;
  const double sums = force_sum * (on_gpu || thread_count() == 1 ? 1 : 2);
  const double sites = sites_per_atom(own_atoms, crowding, crowding.radius, ranks);
  // Heat brings an atom a fifth more neighbours, and the lists add an eighth.
  const double list = sizeof(int) * (1.2 * 1.125 * crowding.neighbors + 3);
  const double forces = (vectors + 3 * further) * (settings.has_committee() ? 2 : 1);
  double bytes =
      state + record + vectors + site + forces + list + sites * (site + sums + binned_site) + (sites - 1) * ghost;
  if (settings.output.wants(rdf_file)) {
    const double radius = settings.output.rdf_radius + settings.limits.skin;
    bytes += sites_per_atom(own_atoms, crowding, radius, ranks) * (site + ghost + binned_site);
  }
  return spare * bytes;
}

/// For each atom of a rank: the most that its host holds at once for the files.
double file_bytes(const Settings& settings, const System& system) {
  // The download, the particles and forces by id, and one vector on its way between ranks.
  double bytes = saved + (on_gpu ? 1 + spare : 1) * (gathered + vectors) + 4 * vectors;
  const auto others = static_cast<double>(system.other_columns.width);
  for (const OutputFile which : {trajectory_file, uncertain_file, structure_file}) {
    if (settings.output.wants(which)) bytes += 4 * vectors + others;
  }
  if (settings.output.wants(msd_file)) bytes += 2 * vectors;
  if (settings.has_committee()) bytes += 5 * vectors;
  return bytes + 2 * others;
}

}  // namespace

void require_memory(const Context& context, const Settings& settings, const System& system, const Frame& frame) {
  Crowding crowding;
  context.comm.on_root([&] { crowding = crowding_of(system, frame, settings.limits.skin); });
  context.comm.broadcast(std::as_writable_bytes(std::span(&crowding, 1)));
  const Config& config = context.config;
  const int ranks = context.comm.size();
  const bool gathers = std::ranges::any_of(output_keys, [&](const char* key) { return config.has(key); }) ||
                       config.has("checkpoint.file") || settings.course.stages().size() > 1;
  const double own = crowding.atoms / ranks;
  const double device = own * engine_bytes(settings, own, crowding, ranks);
  const double running = (gathers ? own * file_bytes(settings, system) : 0) + (on_gpu ? 0 : device);
  // Before there are lists, at the start and with each new stage, the ranks pack their atoms and send them off.
  const double dealing = own * (gathered + (ranks > 1 ? 2 : 1) * record + (on_gpu ? 0 : state + record));
  const double host = overhead_bytes + std::max(running, dealing);
  internal::require_host_memory(context.comm, host, "the structure");
  if (on_gpu) context.require_memory(device);
}

}  // namespace millrace::potential::detail::md
