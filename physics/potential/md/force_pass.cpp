#include "physics/potential/md/force_pass.hpp"

#include <algorithm>
#include <deque>
#include <optional>

#include "core/exec/device_array.hpp"
#include "core/exec/region.hpp"
#include "core/exec/runtime.hpp"
#include "core/particles/primitives.hpp"
#include "physics/potential/md/dispersion.hpp"
#include "physics/potential/nep/atom_terms.hpp"

namespace millrace::potential::detail {
namespace {

using internal::Alarms;
using internal::DeviceArray;
using internal::Domain;
using internal::Halo;
using internal::HaloView;
using internal::ListView;
using internal::Site;

/// The tiles' sums are added in this many parts, whatever the number of threads.
constexpr int sum_parts = 128;
/// Bounds the workspace of staged tiles, and is still enough to fill a GPU.
constexpr std::size_t most_workspace_bytes = std::size_t{on_gpu ? 512 : 1} << 20;

/// Each type's atoms are sorted in space, so tiles equally far through their types are near each other.
void append_tiles(const int* begins, int types, int width, std::vector<AtomTile>& tiles) {
  const auto progress = [&](const AtomTile& tile) {
    return static_cast<double>(tile.first - begins[tile.type]) / (begins[tile.type + 1] - begins[tile.type]);
  };
  const auto start = static_cast<std::ptrdiff_t>(tiles.size());
  for (int type = 0; type < types; ++type) {
    const auto middle = static_cast<std::ptrdiff_t>(tiles.size());
    for (int first = begins[type]; first < begins[type + 1]; first += width) {
      tiles.push_back({first, std::min(width, begins[type + 1] - first), type});
    }
    std::inplace_merge(tiles.begin() + start, tiles.begin() + middle, tiles.end(),
                       [&](const AtomTile& a, const AtomTile& b) { return progress(a) < progress(b); });
  }
}

void mark_sites(Stream& stream, const HaloView& halo, const AtomTile* tiles, int count, int* tile_of_site) {
  internal::fill(stream, tile_of_site, halo.site_count, -1);
  parallel_for(
      "millrace::potential::mark_sites", stream, count, KOKKOS_LAMBDA(std::int64_t index) {
        const int first = tiles[index].first, end = first + tiles[index].count;
        for (int atom = first; atom < end; ++atom) tile_of_site[atom] = static_cast<int>(index);
        for (int ghost = halo.ghost_begin[first]; ghost < halo.ghost_begin[end]; ++ghost) {
          if (halo.ghosts[ghost].slot < halo.local) tile_of_site[halo.ghosts[ghost].slot] = static_cast<int>(index);
        }
      });
}

/// The tiles of a Domain between two rebuilds. Those that need no ghost from another rank come first, and either part
/// runs through space once, whatever the types.
class TilePlan {
 public:
  /// Waits if the groups have changed.
  void build(Domain& domain, int width, bool with_owners) {
    if (groups_ != domain.groups()) {
      groups_ = domain.groups();
      const int types = domain.shape().types;
      std::vector<AtomTile> tiles;
      append_tiles(groups_.data(), types, width, tiles);
      interior_count_ = static_cast<int>(tiles.size());
      append_tiles(groups_.data() + types, types, width, tiles);
      count_ = static_cast<int>(tiles.size());
      tiles_.upload(domain.stream(), tiles);
      domain.stream().fence();
    }
    const HaloView& halo = domain.halo().view();
    if (with_owners) mark_sites(domain.stream(), halo, tiles_.data(), count_, tile_of_site_.reserve(halo.site_count));
  }

  [[nodiscard]] const AtomTile* tiles() const { return tiles_.data(); }
  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int interior_count() const { return interior_count_; }
  /// If built with owners: for each site the tile of its atom, or -1 if another rank has that.
  [[nodiscard]] const int* tile_of_site() const { return tile_of_site_.data(); }

 private:
  std::vector<int> groups_;
  int count_ = 0, interior_count_ = 0;
  internal::DeviceArray<AtomTile> tiles_{"millrace::potential::atom_tiles"};
  internal::DeviceArray<int> tile_of_site_{"millrace::potential::tile_of_site"};
};

struct PairCounts {
  double pairs, near_pairs;
};

/// The directed pairs of this rank's atoms that have any term, and angular ones; from a sample if there are many.
/// Waits.
PairCounts count_pairs(Domain& domain, const Reach* reaches) {
  const HaloView halo = domain.halo().view();
  const ListView lists = domain.lists();
  const int types = domain.shape().types, samples = std::min(halo.owned, 1024);
  if (samples == 0) return {0, 0};
  std::int64_t both = 0;  // The near pairs are in the upper half.
  Kokkos::parallel_reduce(
      "millrace::potential::count_pairs", internal::range_on(domain.stream(), samples),
      KOKKOS_LAMBDA(int sample, std::int64_t& sum) {
        const std::int64_t atom = std::int64_t{sample} * halo.owned / samples;
        for (int i = 0; i < lists.counts[atom]; ++i) {
          const Site other = halo.sites[lists.of(atom)[i * ListView::stride]];
          const Reach reach = reaches[halo.sites[atom].type * types + other.type];
          const double square = internal::squared_distance(halo.sites[atom], other);
          sum += (square < reach.far ? 1 : 0) + (square < reach.near ? std::int64_t{1} << 32 : 0);
        }
      },
      both);
  const double scale = static_cast<double>(halo.owned) / samples;
  return {scale * static_cast<double>(both & 0xFFFFFFFF), scale * static_cast<double>(both >> 32)};
}

/// Three jobs that would each be too small for a launch of their own.
template <class Real>
struct Collect {
  HaloView halo;
  int width;
  double* private_sums;  ///< May be null.
  const double* tile_sums;
  std::int64_t tiles;
  Alarms* alarms;
  const AtomTerm* dispersion;  ///< May be null, like the next two.
  double *energies, *virials;
  double *forces, *part_sums;

  [[nodiscard]] std::int64_t count() const {
    return sum_parts * force_sum_count + halo.owned + (halo.site_count - halo.local);
  }

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    if (alarms->paused != 0) return;
    const std::int64_t atom = index - sum_parts * force_sum_count;
    if (atom < 0) {
      add_tiles(static_cast<int>(index));
    } else if (atom < halo.owned) {
      add_ghosts(atom);
    } else {
      for (int i = 0; i < width; ++i) halo.sums[(atom - halo.owned + halo.local) * width + i] = 0;
    }
  }

  KOKKOS_FUNCTION void add_tiles(int index) const {
    const int part = index / force_sum_count;
    double sum = 0;
    for (std::int64_t tile = tiles * part / sum_parts; tile < tiles * (part + 1) / sum_parts; ++tile) {
      sum += tile_sums[tile * force_sum_count + index % force_sum_count];
    }
    if (dispersion != nullptr) {
      const std::int64_t atoms = halo.owned;
      for (std::int64_t atom = atoms * part / sum_parts; atom < atoms * (part + 1) / sum_parts; ++atom) {
        sum += dispersion[atom].sum(index % force_sum_count);
      }
    }
    part_sums[index] = sum;
  }

  KOKKOS_FUNCTION void take(std::int64_t slot, ExactForce<Real>& force) const {
    force.take(halo.sums + slot * width);
    if (private_sums != nullptr && slot < halo.local) force.take(private_sums + slot * width);
  }

  KOKKOS_FUNCTION static void take_virial(double* site_sums, double* virial) {
    for (int i = 0; i < virial_width; ++i) {
      virial[i] += site_sums[ExactForce<Real>::width + i];
      site_sums[ExactForce<Real>::width + i] = 0;
    }
  }

  KOKKOS_FUNCTION void add_virials(std::int64_t atom) const {
    double virial[virial_width] = {};
    for (int i = halo.ghost_begin[atom] - 1; i < halo.ghost_begin[atom + 1]; ++i) {
      const std::int64_t slot = i < halo.ghost_begin[atom] ? atom : halo.ghosts[i].slot;
      take_virial(halo.sums + slot * width, virial);
      if (private_sums != nullptr && slot < halo.local) take_virial(private_sums + slot * width, virial);
    }
    for (int i = 0; i < virial_width; ++i) {
      virials[virial_width * atom + i] = virial[i] + (dispersion != nullptr ? dispersion[atom].virial[i] : 0);
    }
    if (dispersion != nullptr) energies[atom] += dispersion[atom].energy;
  }

  KOKKOS_FUNCTION void add_ghosts(std::int64_t atom) const {
    if (virials != nullptr) add_virials(atom);
    ExactForce<Real> force;
    take(atom, force);
    for (int i = halo.ghost_begin[atom]; i < halo.ghost_begin[atom + 1]; ++i) take(halo.ghosts[i].slot, force);
    for (int axis = 0; axis < 3; ++axis) {
      const double component = force.component(axis) + (dispersion != nullptr ? dispersion[atom].force[axis] : 0);
      forces[3 * atom + axis] = component;
      if (!(::fabs(component) < 1e300)) alarms->failed = 1;
    }
  }
};

void close_pass(Stream& stream, const double* part_sums, double* sums, Alarms* alarms) {
  parallel_for(
      "millrace::potential::close_pass", stream, force_sum_count, KOKKOS_LAMBDA(std::int64_t index) {
        if (alarms->paused != 0) return;
        if (part_sums != nullptr) {
          double sum = 0;
          for (int part = 0; part < sum_parts; ++part) sum += part_sums[part * force_sum_count + index];
          sums[index] = sum;
        }
        if (index != 0) return;
        if (alarms->failed != 0) {
          alarms->paused = 1;
        } else {
          ++alarms->evaluations;
        }
      });
}

/// Takes one more model into the mean of `before` others.
void add_to_mean(Stream& stream, double* mean, const double* values, std::int64_t count, int before, Alarms* alarms,
                 const Alarms* of_model) {
  parallel_for(
      "millrace::potential::average_models", stream, count, KOKKOS_LAMBDA(std::int64_t i) {
        if (alarms->paused != 0) return;
        mean[i] = before == 0 ? values[i] : mean[i] + (values[i] - mean[i]) / (before + 1);
        if (i == 0 && of_model->failed != 0) alarms->failed = 1;
      });
}

/// The driving force of HNEMD.
struct Drive {
  double field[3];
  double atoms;
  const double* sums;  ///< Of all ranks.
  const double* virials;
  double* forces;
  const int* paused;

  KOKKOS_FUNCTION void operator()(std::int64_t atom) const {
    if (*paused != 0) return;
    const double* const all = sums + first_virial;
    const double total[virial_width] = {all[0], all[3], all[5], all[3], all[1], all[4], all[5], all[4], all[2]};
    for (int i = 0; i < virial_width; ++i) {
      forces[3 * atom + i % 3] += field[i / 3] * (virials[virial_width * atom + i] - total[i] * (1 / atoms));
    }
  }
};

template <class Real>
struct LoadedModel {
  LoadedModel(Stream& stream, const NepModel& source) : model(stream, source) {
    std::vector<double> shifts = source.energy_offsets;
    for (double& shift : shifts) shift -= source.parameters[source.architecture.bias()];
    const std::vector<Reach> squares = reaches_of(source);
    offsets.upload(stream, shifts);
    reaches.upload(stream, squares);
    stream.fence();
  }

  DeviceModel<Real> model;
  DeviceArray<Reach> reaches{"millrace::potential::reaches"};
  DeviceArray<double> offsets{"millrace::potential::offsets"};
  Workspace workspace{};
  int workspaces = 0;
  Work work;
};

template <class Real>
class Pass final : public ForcePass {
 public:
  Pass(Domain& domain, std::span<const NepModel> models, const ForceSettings& settings)
      : domain_(domain),
        stream_(domain.stream()),
        settings_(settings),
        runs_(on_gpu || settings.gpu_schedule ? 0 : thread_count()) {
    for (const NepModel& model : models) models_.emplace_back(stream_, model);
    internal::fill(stream_, unheard_.reserve(1), 1, Alarms{});
    part_sums_.reserve(sum_parts * force_sum_count);
    all_sums_.reserve(force_sum_count);
    if (settings.dispersion != nullptr) dispersion_.emplace(domain, *settings.dispersion, settings.double_precision);
  }

  void prepare() override {
    const HaloView& halo = domain_.halo().view();
    const std::size_t width = lanes_in_tile<Real>;
    plan_.build(domain_, lanes_in_tile<Real>, runs_ > 1);
    std::size_t reals = 0, integers = 0;
    for (LoadedModel<Real>& loaded : models_) {
      const Workspace at = loaded.workspace = workspace_of(loaded.model.view(), domain_.lists());
      const std::size_t bytes = width * (at.real_items * sizeof(Real) + at.integer_items * sizeof(int));
      const auto fitting = static_cast<int>(std::min<std::size_t>(most_workspace_bytes / bytes, plan_.count()));
      loaded.workspaces = runs_ > 0 ? runs_ : std::max(1, fitting);
      reals = std::max(reals, width * loaded.workspaces * at.real_items);
      integers = std::max(integers, width * loaded.workspaces * at.integer_items);
      // Counting waits, and only a profile needs the work to be up to date.
      if (loaded.work.operations > 0 && !internal::graphs_suspended()) continue;
      const PairCounts counts = count_pairs(domain_, loaded.reaches.data());
      loaded.work = loaded.model.work(halo.owned, counts.pairs, counts.near_pairs);
    }
    reals_.reserve(reals);
    integers_.reserve(integers);
    tile_sums_.reserve(static_cast<std::size_t>(plan_.count()) * force_sum_count);
    results_.reserve(result_count());
    if (settings_.averages) other_results_.reserve(result_count());
    if (dispersion_) dispersion_->prepare();
    if (runs_ > 1) {
      const std::int64_t count = std::int64_t{halo.local} * domain_.shape().sum_width;
      internal::fill(stream_, private_sums_.reserve(count), count, 0.0);
    }
  }

  void enqueue(DeviceCollectives& ranks) override {
    if (dispersion_) dispersion_->enqueue();
    if (!settings_.averages) enqueue(models_.front(), domain_.alarms(), results_.data());
    for (int model = 0; settings_.averages && model < std::ssize(models_); ++model) {
      add_to_mean(stream_, results_.data(), enqueue_aside(model).sums, result_count(), model, domain_.alarms(),
                  unheard_.data());
    }
    // The mean's sums are complete, so it needs no parts.
    close_pass(stream_, settings_.averages ? nullptr : part_sums_.data(), results_.data(), domain_.alarms());
    if (settings_.drive != Vector3{}) drive(ranks);
  }

  [[nodiscard]] ForceView forces() const override { return view_of(results_.data()); }

  ForceView enqueue_aside(int model) override {
    internal::fill(stream_, unheard_.data(), 1, Alarms{});
    enqueue(models_.at(model), unheard_.data(), other_results_.reserve(result_count()));
    close_pass(stream_, part_sums_.data(), other_results_.data(), unheard_.data());
    return view_of(other_results_.data());
  }

 private:
  [[nodiscard]] std::int64_t atoms() const { return domain_.view().count; }
  [[nodiscard]] std::int64_t result_count() const {
    return force_sum_count + (settings_.per_atom ? 4 + virial_width : 3) * atoms();
  }
  [[nodiscard]] double* energies_in(double* results) const {
    return settings_.per_atom ? results + force_sum_count + 3 * atoms() : nullptr;
  }
  [[nodiscard]] double* virials_in(double* results) const {
    return settings_.per_atom ? energies_in(results) + atoms() : nullptr;
  }
  [[nodiscard]] ForceView view_of(double* results) const {
    return {results + force_sum_count, results, energies_in(results), virials_in(results)};
  }

  void drive(DeviceCollectives& ranks) {
    double* sums = results_.data();
    if (domain_.communicator().size() > 1) {
      sums = all_sums_.data();
      stream_.copy_bytes(sums, results_.data(), sizeof(double) * force_sum_count);
      ranks.all_reduce(stream_, std::span(sums, force_sum_count), ReduceOp::sum);
    }
    const Vector3& field = settings_.drive;
    parallel_for("millrace::potential::drive", stream_, atoms(),
                 Drive{{field[0], field[1], field[2]},
                       static_cast<double>(domain_.total_count()),
                       sums,
                       virials_in(results_.data()),
                       results_.data() + force_sum_count,
                       domain_.view().paused});
  }

  void evaluate(const LoadedModel<Real>& loaded, const PassView<Real>& pass, int first, int end) {
    if (first == end) return;
    Work work = loaded.work;
    work.operations *= static_cast<double>(end - first) / plan_.count();
    work.bytes *= static_cast<double>(end - first) / plan_.count();
    const Region region("millrace::potential::forces", stream_, work);
    if (runs_ > 0) return evaluate_in_runs(stream_, pass, first, end, runs_);
    const std::int64_t tiles = end - first, batches = (tiles + loaded.workspaces - 1) / loaded.workspaces;
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      evaluate_in_stages(stream_, pass, static_cast<int>(first + tiles * batch / batches),
                         static_cast<int>(first + tiles * (batch + 1) / batches));
    }
  }

  void enqueue(const LoadedModel<Real>& loaded, Alarms* alarms, double* results) {
    Halo& halo = domain_.halo();
    const PassView<Real> pass{.model = loaded.model.view(),
                              .reaches = loaded.reaches.data(),
                              .offsets = loaded.offsets.data(),
                              .closest_square = settings_.closest_allowed * settings_.closest_allowed,
                              .alarms = alarms,
                              .tiles = plan_.tiles(),
                              .sites = halo.view().sites,
                              .lists = domain_.lists(),
                              .workspace = loaded.workspace,
                              .reals = reals_.data(),
                              .integers = integers_.data(),
                              .sum_width = domain_.shape().sum_width,
                              .shared_sums = halo.view().sums,
                              .private_sums = private_sums_.data(),
                              .tile_of_site = plan_.tile_of_site(),
                              .tile_sums = tile_sums_.data(),
                              .energies = energies_in(results)};
    // Half of the interior hides the ghosts' way here, and the other half their forces' way back.
    const int interior = plan_.interior_count(), half = interior < plan_.count() ? interior / 2 : interior;
    halo.start_sending(stream_);
    evaluate(loaded, pass, 0, half);
    halo.finish_sending(stream_);
    evaluate(loaded, pass, interior, plan_.count());
    halo.start_returning(stream_);
    evaluate(loaded, pass, half, interior);
    halo.finish_returning(stream_);

    const double parts = 1.0 * halo.view().slot_count * pass.sum_width;
    const Region region("millrace::potential::collect_forces", stream_,
                        Work::flops<double>(parts, 16 * parts + 24.0 * halo.view().owned));
    const Collect<Real> collect{.halo = halo.view(),
                                .width = pass.sum_width,
                                .private_sums = private_sums_.data(),
                                .tile_sums = tile_sums_.data(),
                                .tiles = plan_.count(),
                                .alarms = alarms,
                                .dispersion = dispersion_ ? dispersion_->terms() : nullptr,
                                .energies = pass.energies,
                                .virials = virials_in(results),
                                .forces = results + force_sum_count,
                                .part_sums = part_sums_.data()};
    parallel_for("millrace::potential::collect_forces", stream_, collect.count(), collect);
  }

  Domain& domain_;
  Stream& stream_;
  ForceSettings settings_;
  int runs_;  // Zero for stages.
  std::deque<LoadedModel<Real>> models_;
  TilePlan plan_;
  std::optional<Dispersion> dispersion_;
  DeviceArray<double> all_sums_{"millrace::potential::sums_of_all_ranks"};
  DeviceArray<Real> reals_{"millrace::potential::workspace"};
  DeviceArray<int> integers_{"millrace::potential::workspace_indices"};
  DeviceArray<double> private_sums_{"millrace::potential::private_sums"};
  DeviceArray<double> tile_sums_{"millrace::potential::tile_sums"};
  DeviceArray<double> part_sums_{"millrace::potential::part_sums"};
  DeviceArray<double> results_{"millrace::potential::forces"};
  DeviceArray<double> other_results_{"millrace::potential::other_forces"};
  DeviceArray<Alarms> unheard_{"millrace::potential::unheard_alarms"};
};

}  // namespace

std::unique_ptr<ForcePass> ForcePass::make(Domain& domain, std::span<const NepModel> models,
                                           const ForceSettings& settings) {
  if (settings.double_precision) return std::make_unique<Pass<double>>(domain, models, settings);
  return std::make_unique<Pass<float>>(domain, models, settings);
}

}  // namespace millrace::potential::detail
