#include "physics/potential/md/saved_state.hpp"

#include <algorithm>
#include <cstring>

#include "core/comm/communicator.hpp"
#include "core/error.hpp"

namespace millrace::potential::detail::md {
namespace {

/// What State needs of a View.
template <class T>
struct BufferView {
  using value_type = T;
  static constexpr int rank = 1;

  [[nodiscard]] T* data() const { return buffer.as<T>(); }
  [[nodiscard]] std::size_t extent(std::size_t /*axis*/) const { return buffer.size() / sizeof(T); }
  [[nodiscard]] std::size_t stride(std::size_t /*axis*/) const { return 1; }

  Buffer buffer;
};

template <class T>
std::span<T> span_of(const Buffer& buffer) {
  return {buffer.as<T>(), buffer.size() / sizeof(T)};
}

template <class T>
Buffer add_field(State& state, const std::string& name, const std::vector<Axis>& axes, std::int64_t size) {
  Buffer buffer = Buffer::pinned("millrace::md::saved_" + name, sizeof(T) * size);
  state.add({.name = name, .axes = axes}, BufferView<T>{buffer});
  return buffer;
}

template <class T>
void store(const std::vector<T>& values, const Buffer& buffer) {
  std::ranges::copy(values, buffer.as<T>());
}

template <class T>
void take(const Buffer& buffer, std::vector<T>& values) {
  values.assign(span_of<T>(buffer).begin(), span_of<T>(buffer).end());
}

double as_double(std::uint64_t hash) { return static_cast<double>(hash >> 11U); }

}  // namespace

void RunRecord::set_place(const Place& place) {
  step = static_cast<double>(place.step);
  stage = static_cast<double>(place.stage);
  stage_first_step = static_cast<double>(place.stage_first_step);
  stage_first_time = place.stage_first_time;
  dt = place.timeline.dt;
  dt_since_step = static_cast<double>(place.timeline.base_step);
  dt_since_time = place.timeline.base_time;
}

Place RunRecord::place() const {
  return {.step = static_cast<std::int64_t>(step),
          .stage = static_cast<std::int64_t>(stage),
          .stage_first_step = static_cast<std::int64_t>(stage_first_step),
          .stage_first_time = stage_first_time,
          .timeline = {dt, static_cast<std::int64_t>(dt_since_step), dt_since_time}};
}

SavedState::SavedState(const Context& context, const System& system, State& state)
    : context_(context), system_(system) {
  const std::int64_t numbers = sizeof(RunRecord) / sizeof(double);
  const std::int64_t pair_bins =
      std::ssize(system.elements) * std::ssize(system.elements) * context.config.integer("analysis.rdf_bins");
  state.add_dimension({.name = "run_index", .size = numbers});
  state.add_dimension({.name = "atom", .size = system.facts.atoms});
  state.add_dimension({.name = "axis", .size = 3});
  state.add_dimension({.name = "pair_bin", .size = pair_bins});

  const std::int64_t share = context.comm.rank() == 0 ? 1 : 0;
  const std::int64_t atoms = share * system.facts.atoms;
  const std::vector vectors{Axis::block("atom", 0, atoms), Axis::whole("axis")};
  record_ = add_field<double>(state, "run", {Axis::whole("run_index")}, numbers);
  positions_ = add_field<double>(state, "position", vectors, 3 * atoms);
  velocities_ = add_field<double>(state, "velocity", vectors, 3 * atoms);
  images_ = add_field<int>(state, "image", vectors, 3 * atoms);
  reference_positions_ = add_field<double>(state, "reference_position", vectors, 3 * atoms);
  origin_ = add_field<double>(state, "msd_origin", vectors, 3 * atoms);
  weighted_pairs_ =
      add_field<double>(state, "rdf_sum", {Axis::block("pair_bin", 0, share * pair_bins)}, share * pair_bins);
}

std::span<double> SavedState::origin() const { return span_of<double>(origin_); }
std::span<double> SavedState::weighted_pairs() const { return span_of<double>(weighted_pairs_); }

void SavedState::save(RunRecord record, const Particles& particles) const {
  record.structure_hash = as_double(system_.facts.structure_hash);
  record.inputs_hash = as_double(system_.facts.all_inputs_hash);
  record.version = RunRecord::current_version;
  record.cell = particles.cell.vectors;
  record.reference_cell = particles.reference_cell.vectors;
  std::memcpy(record_.data(), &record, sizeof record);
  context_.comm.broadcast({record_.data(), sizeof record}, 0, "rank 0 to write the frames before a checkpoint");
  store(particles.positions, positions_);
  store(particles.velocities, velocities_);
  store(particles.images, images_);
  store(particles.reference_positions, reference_positions_);
  if (record.tally.origin_time < 0) std::ranges::fill(origin(), 0.0);
  if (record.tally.distribution_samples == 0) std::ranges::fill(weighted_pairs(), 0.0);
}

RunRecord SavedState::load(Particles& particles) const {
  const Config& config = context_.config;
  RunRecord record;
  std::memcpy(static_cast<void*>(&record), record_.data(), sizeof record);
  if (record.version > RunRecord::current_version) throw InputError("a newer release wrote this checkpoint");
  if (record.structure_hash != as_double(system_.facts.structure_hash)) {
    config.reject("structure", "its elements or masses are not those of the checkpoint");
  }
  const std::uint64_t inputs = record.version < 2 ? system_.facts.inputs_hash : system_.facts.all_inputs_hash;
  if (record.inputs_hash != as_double(inputs) && !config.boolean("restart.allow_changes")) {
    throw InputError(
        "the model's parameters have changed since the checkpoint, or the structure file has; set "
        "restart.allow_changes=true to go on from the checkpoint's atoms all the same");
  }
  particles.cell.vectors = record.cell;
  particles.reference_cell = {record.reference_cell, particles.cell.periodic};
  take(positions_, particles.positions);
  take(velocities_, particles.velocities);
  take(images_, particles.images);
  take(reference_positions_, particles.reference_positions);
  return record;
}

}  // namespace millrace::potential::detail::md
