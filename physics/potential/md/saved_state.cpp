#include "physics/potential/md/saved_state.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/comm/communicator.hpp"
#include "core/error.hpp"

namespace millrace::potential::detail::md {
namespace {

double as_double(std::uint64_t hash) { return static_cast<double>(hash >> 11U); }

template <class Doubles>
std::span<double> numbers_of(Doubles& record) {
  return {reinterpret_cast<double*>(&record), sizeof record / sizeof(double)};
}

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

std::string field_name(std::string_view kind, std::string_view name) {
  return fmt::format("{}_{:014x}", kind, static_cast<std::uint64_t>(hash_of(name)));
}

void add_optional(State& state, std::string_view kind, std::string_view name, std::span<double> numbers) {
  FieldInfo info = state.list(name.empty() ? std::string(kind) : field_name(kind, name), numbers.size());
  info.optional = true;
  state.add_host(std::move(info), numbers);
}

SavedState::SavedState(const Context& context, const Settings& settings, const System& system,
                       std::span<const FurtherFile> further, State& state)
    : context_(context),
      system_(system),
      fields_(state, context.comm, system.facts.atoms, false),
      later_marks_(output_keys.size() - results_file + further.size()) {
  state.add_host(state.list("run", numbers_of(record).size()), numbers_of(record));
  add_optional(state, "reservoirs", {}, numbers_of(reservoirs));
  auto mark = later_marks_.begin();
  for (const OutputFile which : {results_file, heat_file}) {
    if (settings.output.wants(which)) add_optional(state, "mark", output_keys.at(which), numbers_of(*mark));
    ++mark;
  }
  for (const FurtherFile& file : further) add_optional(state, "mark", "/" + file.name.string(), numbers_of(*mark++));
  const auto minimizes = [](const Stage& stage) { return stage.method.minimizes; };
  if (settings.start.keep_velocities && std::ranges::any_of(settings.course.stages(), minimizes)) {
    parked_velocities =
        fields_.add<double>({.name = "parked_velocity", .axes = {Axis::whole("axis")}, .optional = true}, 3);
    std::ranges::fill(parked_velocities, 0.0);
  }

  const std::int64_t pair_bins = std::ssize(system.elements) * std::ssize(system.elements) * settings.output.rdf_bins;
  state.add_dimension({.name = "pair_bin", .size = pair_bins});
  weighted_pairs.resize(context.comm.rank() == 0 ? pair_bins : 0);
  state.add_host({.name = "rdf_sum", .axes = {Axis::block("pair_bin", 0, std::ssize(weighted_pairs))}},
                 std::span(weighted_pairs));
  origin = fields_.add<double>({.name = "msd_origin", .axes = {Axis::whole("axis")}}, 3);
}

FileMarks SavedState::marks() const {
  FileMarks all(record.files.begin(), record.files.end());
  all.insert(all.end(), later_marks_.begin(), later_marks_.end());
  return all;
}

void SavedState::set_marks(const FileMarks& marks) {
  std::ranges::copy(std::span(marks).first(results_file), record.files.begin());
  std::ranges::copy(std::span(marks).subspan(results_file), later_marks_.begin());
}

void SavedState::save(const HostParticles& particles) {
  record.structure_hash = as_double(system_.facts.structure_hash);
  record.inputs_hash = as_double(system_.facts.all_inputs_hash);
  record.version = RunRecord::current_version;
  record.cell = particles.cell.vectors;
  record.reference_cell = particles.reference_cell.vectors;
  context_.comm.broadcast(std::as_writable_bytes(std::span(&record, 1)), 0,
                          "rank 0 to write the frames before a checkpoint");
  context_.comm.broadcast(std::as_writable_bytes(std::span(later_marks_)));
  fields_.save(particles);
  if (record.tally.origin_time < 0) std::ranges::fill(origin, 0.0);
  if (record.tally.distribution_samples == 0) std::ranges::fill(weighted_pairs, 0.0);
}

void SavedState::load(HostParticles& particles) const {
  const Config& config = context_.config;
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
  fields_.load(particles);
}

}  // namespace millrace::potential::detail::md
