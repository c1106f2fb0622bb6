#include "core/driver/detail/resumption.hpp"

#include <fmt/format.h>

#include <cmath>
#include <span>

#include "core/config/detail/values.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/keys.hpp"
#include "core/driver/detail/recording_module.hpp"
#include "core/driver/detail/run_files.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"

namespace millrace::detail {
namespace {

namespace fs = std::filesystem;

Resumption open_checkpoint(const fs::path& file, const std::string& app) {
  CheckpointReader reader(file, app);
  reader.verify();
  return {file, reader.header().run_id, position_in(reader, file), false, std::move(reader)};
}

Resumption open_named(const fs::path& file, const std::string& app) {
  try {
    return open_checkpoint(file, app);
  } catch (const InputError& error) {
    if (!is_present(previous_checkpoint(file))) throw;
    throw InputError(
        fmt::format("{}; the checkpoint before it is {}", error.what(), previous_checkpoint(file).string()));
  }
}

Resumption open_newest_sound(const fs::path& file, const std::string& app) {
  try {
    return open_checkpoint(file, app);
  } catch (const InputError& error) {
    if (!is_present(previous_checkpoint(file))) throw;
    notice(fmt::format("{}; falling back on {}", error.what(), previous_checkpoint(file).string()));
  }
  Resumption previous = open_checkpoint(previous_checkpoint(file), app);
  previous.newest_damaged = is_present(file);
  return previous;
}

std::optional<Resumption> open_automatically(const Invocation& call, Claims& claims) {
  const std::string hash = settings_hash(call.config, call.hooks);
  const fs::path file = checkpoint_path(call, hash);
  const std::vector<OutputFile> outputs = output_files(call);
  const fs::path output = call.iterates() ? file_setting(call.config, "output.file") : main_output(call);
  // The claim comes before the look, as the chain's last job may still be writing its checkpoint.
  if (!output.empty()) require_writable({outputs.empty() ? "output.file" : outputs.front().key, output});
  require_writable({"checkpoint.file", file});
  claims.add(file);

  // Someone who removed both checkpoint and output wants a fresh start, whatever else was left.
  const bool cleared_away = !output.empty() && !is_present(output);
  if (!is_present(file) && (cleared_away || !is_present(previous_checkpoint(file)))) return std::nullopt;
  Resumption found = open_newest_sound(file, call.app);

  // A finished run's checkpoint may outlast the start of a new run that was then killed.
  if (found.position.finished && is_present(start_marker_of(file))) return std::nullopt;
  if (found.position.finished && !output.empty()) {
    claims.add(output);
    const std::optional<OutputFacts> facts = inspect_output(output);
    if (facts && facts->run_id != found.run_id && facts->is_false_start_of(hash)) return std::nullopt;
  }
  return found;
}

void require_no_changes(const std::vector<Config::Change>& changes, const Invocation& call, const fs::path& file) {
  if (changes.empty()) return;
  std::string list;
  for (const Config::Change& change : changes) {
    const std::string obstacle = call.hooks.restart_obstacle != nullptr ? call.hooks.restart_obstacle(change) : "";
    if (!obstacle.empty()) {
      throw InputError(fmt::format("{}: a restart cannot change {} from {} to {}; {}", file.string(), change.key,
                                   change.stored, change.requested, obstacle));
    }
    list += fmt::format("{}{} from {} to {}", list.empty() ? "" : ", ", change.key, change.stored, change.requested);
  }
  if (!call.config.boolean("restart.allow_changes")) {
    throw InputError(fmt::format("{}: this restart would change {}; set restart.allow_changes=true if that is meant",
                                 file.string(), list));
  }
  if (call.is_root()) notice("this restart changes " + list);
}

/// Where this run's output is now, if not at `output`. Empty otherwise.
fs::path moved_output(const fs::path& output, const fs::path& former_folder, const Resumption& found) {
  const fs::path folder = resolved(found.file).parent_path();
  for (const fs::path& place : {folder / output.filename(), folder / output.lexically_relative(former_folder)}) {
    if (same_file(place, output)) return {};
    const std::optional<OutputFacts> facts = inspect_output(place);
    if (!facts || facts->run_id != found.run_id) continue;
    notice(fmt::format("continuing {}, beside the checkpoint, in place of {}", place.string(), output.string()));
    return resolved(place);
  }
  return {};
}

/// If the run's folder has been moved or copied, the files beside the checkpoint are meant, not those it names.
void follow_moved_files(Invocation& call, const Resumption& found, const Config& asked) {
  const auto inherited = [&](const std::string& key) {
    return asked.schema().find(key) == nullptr || !asked.given(key);
  };
  const auto assign = [&](const std::string& key, const std::string& file) {
    call.config.read_assignments({key + "=" + format_value(file)});
  };
  const fs::path former_folder = checkpoint_path(call, "").parent_path();
  bool any_moved = false;
  for (const OutputFile& file : output_files(call)) {
    if (!inherited(file.key)) continue;
    std::string moved;
    call.comm.on_root([&] { moved = moved_output(file_setting(call.config, file.key), former_folder, found); });
    call.comm.broadcast(moved);
    if (!moved.empty()) assign(file.key, moved);
    any_moved = any_moved || !moved.empty();
  }
  if (!any_moved || !inherited("checkpoint.file") || !call.config.has("checkpoint.file")) return;
  std::string checkpoint = resolved(found.file).parent_path() / call.config.path("checkpoint.file").filename();
  call.comm.broadcast(checkpoint);
  assign("checkpoint.file", checkpoint);
}

/// Likewise for the files of a RecordingModule that only the checkpoint names.
void follow_files_of_module(Invocation& call, const Resumption& found, const std::vector<std::string>& inherited) {
  for (const std::string& key : inherited) {
    std::string moved;
    call.comm.on_root([&] {
      const fs::path file = file_setting(call.config, key);
      const fs::path neighbour = resolved(found.file).parent_path() / file.filename();
      if (file.empty() || same_file(neighbour, file) || !is_present(neighbour)) return;
      notice(fmt::format("continuing {}, beside the checkpoint, in place of {}", neighbour.string(), file.string()));
      moved = neighbour.string();
    });
    call.comm.broadcast(moved);
    if (!moved.empty()) call.config.read_assignments({key + "=" + format_value(moved)});
  }
}

}  // namespace

Attributes values_of(const Position& position) {
  return {{"step", position.step},
          {"time", position.timeline.time_at(position.step)},
          {"dt", position.timeline.dt},
          {"dt_since_step", position.timeline.base_step},
          {"dt_since_time", position.timeline.base_time},
          {"finished", std::int64_t{position.finished ? 1 : 0}}};
}

Position position_in(const CheckpointReader& checkpoint, const fs::path& file) {
  const Timeline timeline{checkpoint.real("dt"), checkpoint.integer("dt_since_step"), checkpoint.real("dt_since_time")};
  const Position position{checkpoint.integer("step"), timeline, checkpoint.integer("finished") != 0};
  const bool sound = timeline.base_step >= 0 && timeline.base_step <= position.step &&
                     static_cast<double>(position.step) <= 2 * max_steps && timeline.dt > 0 &&
                     timeline.base_time >= 0 && std::isfinite(timeline.time_at(position.step));
  if (!sound) throw InputError(fmt::format("{}: the checkpoint's step or time is impossible", file.string()));
  return position;
}

std::optional<Resumption> find_resumption(Invocation& call, Claims& claims) {
  if (!call.restart) return std::nullopt;
  std::optional<Resumption> found;
  call.comm.on_root(
      [&] {
        found = call.restarts_automatically() ? open_automatically(call, claims) : open_named(*call.restart, call.app);
      },
      "rank 0 to check the checkpoint");

  std::string file = found ? found->file.string() : "";
  call.comm.broadcast(file);
  if (file.empty()) return std::nullopt;
  if (!found) found.emplace().file = file;
  std::string settings = found->reader ? found->reader->header().settings : "";
  call.comm.broadcast(settings);
  call.comm.broadcast(found->run_id);
  call.comm.broadcast(std::as_writable_bytes(std::span(&found->position, 1)));
  const Config asked = call.config;
  std::vector<std::string> inherited_files(call.file_keys.begin(), call.file_keys.end());
  if (!inherited_files.empty()) inherited_files.emplace_back("checkpoint.file");
  std::erase_if(inherited_files, [&](const std::string& key) { return call.config.given(key); });
  require_no_changes(call.config.inherit(settings, found->file), call, found->file);
  follow_files_of_module(call, *found, inherited_files);
  follow_moved_files(call, *found, asked);
  return found;
}

}  // namespace millrace::detail
