#include "physics/potential/measure/measurements.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/base/messages.hpp"
#include "core/comm/placement.hpp"
#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/results/named_files.hpp"
#include "physics/potential/md/saved_state.hpp"

namespace millrace::potential::detail::md {
namespace {

namespace fs = std::filesystem;

void require_absent(const fs::path& folder, const NumberedFiles& files) {
  const fs::path pattern = folder / files.before;
  const std::string before = pattern.filename().string();
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(pattern.parent_path(), unreadable)) {
    const std::string name = entry.path().filename().string();
    const std::size_t end = std::min(name.size(), name.find_first_not_of("0123456789", before.size()));
    if (!name.starts_with(before) || end == before.size() || name.substr(end) != files.after) continue;
    throw InputError(fmt::format("{} exists; set overwrite=true to replace it and its like", entry.path().string()));
  }
}

/// Infinite if it has no length.
double steps_in(const Length& length, const Stage& stage) {
  if (length.steps) return static_cast<double>(*length.steps);
  if (!length.duration || !stage.method.passes_time()) return std::numeric_limits<double>::infinity();
  return std::ceil(*length.duration / stage.method.dt);
}

void note_long_period(const Scene& scene, const Stage& stage, const Statement& statement, double period) {
  // A key outside the stages is not meant for the single step of a static calculation.
  const bool is_meant =
      stage.method.passes_time() || scene.context.config.has(stage.own_key(statement.keyword.c_str()));
  const double steps = steps_in(stage.length.is_set() ? stage.length : scene.settings.course.whole(), stage);
  if (scene.context.comm.rank() != 0 || !is_meant || steps == 0 || steps >= period) return;
  notice(fmt::format("{} {}: {} ends at its step {:.0f}, before the first interval of {:.0f} steps is over",
                     statement.keyword, statement.text(), stage.name.empty() ? "the run" : "the stage " + stage.name,
                     steps, period));
}

void require_no_keyed_file(const Scene& scene, const Statement& statement, const fs::path& name) {
  const fs::path path = folder_of_results(scene.settings) / name;
  for (const internal::NamedFile& other : internal::files_of_verb(scene.context.config)) {
    if (!internal::same_file(path, other.path)) continue;
    statement.refuse(fmt::format("{} would write over {}, which is the run's {}; give one of them another name",
                                 statement.keyword, name.string(), other.role));
  }
}

}  // namespace

std::optional<double> Scene::set_temperature() const {
  for (std::int64_t index = probe->place().stage; index >= 0; --index) {
    const Stage& earlier = settings.course.stages()[index];
    const bool has_thermostat = earlier.method.thermostat != Thermostat::none && !earlier.is_empty();
    if (has_thermostat && earlier.method.last_temperature > 0) return earlier.method.last_temperature;
    if (has_thermostat || earlier.method.minimizes || earlier.initial_temperature) break;
  }
  return std::nullopt;
}

int Scene::index_of(const fs::path& name) const {
  return static_cast<int>(std::ssize(output_keys) +
                          (std::ranges::find(further, name, &FurtherFile::name) - further.begin()));
}

void Scene::append(const fs::path& name, std::string text) const {
  if (is_root()) files->add_row(index_of(name), std::move(text));
}

ResultFile Scene::numbered_file(const std::string& name) const {
  ResultFile file;
  context.comm.on_root(
      [&] { file = ResultFile::check(context.config, further_role, folder_of_results(settings) / name); });
  return file;
}

void Scene::report(const std::string& name, double value, std::optional<double> error, const char* unit) {
  if (!is_root()) return;
  std::string line = fmt::format("{}{}{} = {:.6g}", stage().name, stage().name.empty() ? "" : ": ", name, value);
  const bool is_known = error && std::isfinite(*error);
  if (is_known) line += fmt::format(" +- {:.2g}", *error);
  line += fmt::format(" {}{}\n", unit, error && !is_known ? ", from too few samples for an error bar" : "");
  print_result(line);
  if (settings.output.wants(results_file)) files->add_row(results_file, line);
  results.push_back(
      {{"stage", stage().name}, {"name", name}, {"value", value}, {"error", error.value_or(0)}, {"unit", unit}});
}

void Measurement::require_volume() const {
  if (!scene_.system.has_volume()) statement_.refuse("this needs a structure whose Lattice has a volume");
}

void Measurement::check_lags(const Stage& stage, const Statement& statement, std::int64_t lags) const {
  if (!stage.method.passes_time()) statement.refuse("no time passes in this stage");
  if (scene_.context.comm.rank() != 0 || stage.is_empty()) return;
  if (steps_in(stage.length, stage) >= static_cast<double>(interval) * static_cast<double>(lags)) return;
  notice(fmt::format("{} {}: the stage has fewer samples than lags, so the later lags will be nan", statement.keyword,
                     statement.text()));
}

std::string row_of(std::span<const double> values, int digits) {
  std::string text;
  for (const double value : values)
    fmt::format_to(std::back_inserter(text), " {:{}.{}e}", value, digits + 6, digits - 1);
  return text + '\n';
}

Measurements::Measurements(const Context& context, const Settings& settings, const System& system, State& state)
    : scene_{context, settings, system} {
  for (const Stage& stage : settings.course.stages()) {
    std::vector<std::pair<const Statement*, Entry*>> own;
    std::vector<Entry*>& entries = of_stage_.emplace_back();
    for (const Statement& statement : stage.statements) {
      Entry* const entry = entry_for(statement);
      if (entry == nullptr) continue;
      entry->measurement->check(stage, statement);
      note_long_period(scene_, stage, statement, entry->measurement->period());
      own.emplace_back(&statement, entries.emplace_back(entry));
    }
    add_files(stage, own);
  }
  double host_bytes = 0, device_bytes = 0;
  for (const Entry& entry : entries_) {
    host_bytes +=
        3.0 * sizeof(double) * static_cast<double>(entry.measurement->number_count) + entry.measurement->history_bytes;
  }
  for (const std::vector<Entry*>& entries : of_stage_) {
    double bytes = 0;
    for (const Entry* entry : entries) bytes += entry->measurement->history_bytes;
    device_bytes = std::max(device_bytes, bytes);
  }
  if (entries_.empty()) return;
  internal::require_host_memory(context.comm, host_bytes + (on_gpu ? 0 : device_bytes), "the lags of the correlations");
  if (on_gpu) context.require_memory(device_bytes);
  for (Entry& entry : entries_) {
    entry.numbers.resize(1 + entry.measurement->number_count);
    entry.measurement->numbers = std::span(entry.numbers).subspan(1);
    if (entry.numbers.size() > 1) add_optional(state, "measured", entry.name, entry.numbers);
    entry.measurement->declare(state, entry.name);
  }
}

Measurements::Entry* Measurements::entry_for(const Statement& statement) {
  const std::string name = statement.keyword + " " + statement.text();
  if (const auto known = std::ranges::find(entries_, name, &Entry::name); known != entries_.end()) return &*known;
  for (const auto make : {make_dump, make_table, make_transport, make_atom_correlation, make_static, make_phonons}) {
    if (auto made = make(scene_, statement)) return &entries_.emplace_back(Entry{name, std::move(made)});
  }
  return nullptr;
}

void Measurements::add_files(const Stage& stage, const std::vector<std::pair<const Statement*, Entry*>>& own) {
  std::set<fs::path> of_stage;
  for (const auto& [statement, entry] : own) {
    const Measurement& measurement = *entry->measurement;
    for (const FurtherFile& file : measurement.files) {
      const std::string writer = measurement.writes_frames ? "" : statement->keyword;
      const std::size_t index = scene_.index_of(file.name) - output_keys.size();
      if (index == scene_.further.size() && !stage.is_empty()) {
        const Statement& writing = *statement;
        scene_.context.comm.on_root([&] { require_no_keyed_file(scene_, writing, file.name); });
        scene_.further.push_back(file);
        writers_.push_back(writer);
      }
      if (!of_stage.insert(file.name).second || (index < writers_.size() && writers_[index] != writer)) {
        statement->refuse(fmt::format("another keyword writes {} too", file.name.string()));
      }
    }
  }
}

std::vector<ForceNeeds> Measurements::needs() const {
  std::vector<ForceNeeds> all;
  for (const std::vector<Entry*>& entries : of_stage_) {
    ForceNeeds& needs = all.emplace_back();
    for (const Entry* entry : entries) {
      const ForceNeeds& own = entry->measurement->needs;
      needs = {needs.per_atom || own.per_atom, needs.averages || own.averages,
               internal::add_scaled(needs.drive, 1, own.drive)};
    }
  }
  return all;
}

bool Measurements::is_due(const Place& place) const {
  return std::ranges::any_of(of_stage_[place.stage], [&](const Entry* entry) {
    return (place.step - place.stage_first_step) % entry->measurement->interval == 0;
  });
}

void Measurements::plan(Probe& probe, Files* files, bool resumed) {
  scene_.probe = &probe;
  scene_.files = files;
  const internal::JobStart& job = *scene_.context.start;
  const bool is_retry = job.restarts_automatically && files != nullptr && files->follows_false_start();
  const bool replaces = resumed || is_retry || scene_.context.config.boolean("overwrite");
  const fs::path folder = folder_of_results(scene_.settings);
  for (const Entry& entry : entries_) {
    for (const NumberedFiles& numbered : entry.measurement->numbered) {
      static_cast<void>(scene_.numbered_file(numbered.name(entry.measurement->interval)));
      scene_.context.comm.on_root([&] {
        if (!replaces) require_absent(folder, numbered);
      });
    }
  }
}

void Measurements::begin_stage() {
  const auto stage = static_cast<double>(scene_.probe->place().stage + 1);
  for (Entry* entry : present()) {
    const bool afresh = entry->numbers[0] != stage;
    if (afresh) std::ranges::fill(entry->numbers, 0.0);
    entry->numbers[0] = stage;
    entry->measurement->begin(afresh);
  }
}

void Measurements::sample() {
  const Region region("millrace::md::measure", Work::output());
  const std::int64_t step = scene_.probe->place().step - scene_.probe->place().stage_first_step;
  for (Entry* entry : present()) {
    if (step % entry->measurement->interval == 0) entry->measurement->sample(step);
  }
}

void Measurements::end_stage() {
  if (scene_.stage().is_empty()) return;
  for (Entry* entry : present()) {
    entry->measurement->flush();
    entry->measurement->end();
  }
}

void Measurements::save() {
  for (Entry& entry : entries_) entry.measurement->save();
}

void Measurements::finish(Summary& summary) {
  for (Entry* entry : present()) entry->measurement->flush();
  for (const Summary::Row& row : scene_.results) summary.add_row("results", row);
}

}  // namespace millrace::potential::detail::md
