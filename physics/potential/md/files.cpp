#include "physics/potential/md/files.hpp"

#include <fmt/format.h>

#include <fstream>

#include "core/config/detail/words.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"
#include "core/io/detail/text_output.hpp"
#include "physics/potential/md/analysis.hpp"

namespace millrace::potential::detail::md {
namespace {

namespace fs = std::filesystem;
using millrace::detail::is_present;
using millrace::detail::start_marker_of;
using millrace::detail::StorageFault;
using millrace::detail::Ticket;

constexpr std::array growing_files = {trajectory_file, thermo_file, msd_file, uncertain_file};

bool grows(OutputFile which) { return which <= uncertain_file; }

fs::path partial_of(const fs::path& name) { return name.string() + ".partial"; }

bool names_h5md(const fs::path& name) {
  const std::string ending = millrace::detail::lower_case(name.extension().string());
  return ending == ".h5md" || ending == ".h5" || ending == ".hdf5";
}

template <class Action>
void writing(const fs::path& path, const Action& action) {
  try {
    action();
  } catch (const StorageFault& fault) {
    throw RunError(fmt::format("cannot write {}: {}", path.string(), fault.what()));
  }
}

/// A failure is for the driver to find, so that all ranks learn of it together.
void await(const Ticket& ticket) {
  while (!ticket.done_within(std::chrono::seconds(1))) {
  }
}

}  // namespace

Files::Files(const Config& config, const System& system, millrace::detail::Recorder recorder, const FileMarks* marks)
    : config_(config),
      system_(system),
      recorder_(std::move(recorder)),
      resumed_(marks != nullptr),
      style_{.velocities = config.boolean("output.velocities"),
             .forces = config.boolean("output.forces"),
             .masses = system.facts.has_own_masses,
             .unwrapped = config.boolean("output.unwrapped"),
             .exact = config.text(config.has("output.precision") ? "output.precision" : "precision") == "double"} {
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const auto which = static_cast<OutputFile>(index);
    File& file = files_.at(which);
    file.name = millrace::detail::file_setting(config, output_keys.at(which));
    file.written = file.name;
    if (file.name.empty()) continue;
    file.continued = marks != nullptr && take_up(which, marks->at(which));
    if (!file.continued) plan_new(which);
  }
}

std::unique_ptr<GrowingFile> Files::open_file(OutputFile which, const fs::path& path, bool create) const {
  if (which == trajectory_file && names_h5md(config_.path(output_keys.at(which)))) {
    return std::make_unique<H5mdFile>(path, create, system_, style_);
  }
  std::string heading;
  if (which == thermo_file) heading = thermo_heading(system_);
  if (which == msd_file) heading = displacement_heading(system_);
  return std::make_unique<TextFile>(path, create, heading);
}

double Files::place_of(const File& file) const {
  return file.name.empty() ? 0 : hash_of(file.name.lexically_relative(recorder_.checkpoint.parent_path()).string());
}

/// A file is known by its contents, so that it may have been renamed; one without contents so far, by its place.
bool Files::take_up(OutputFile which, const FileMark& mark) {
  File& file = files_.at(which);
  const bool same_place = mark.place == place_of(file);
  if (!grows(which)) return same_place;
  if (mark.extent.size == 0 && !same_place) return false;
  const fs::path path = mark.partial != 0 && is_present(partial_of(file.name)) ? partial_of(file.name) : file.name;
  if (!is_present(path)) return false;
  try {
    std::unique_ptr<GrowingFile> found = open_file(which, path, false);
    if (!found->reaches(mark.extent)) return false;
    file.open = std::move(found);
  } catch (const StorageFault&) {
    return false;
  }
  file.written = path;
  file.extent = mark.extent;
  return true;
}

void Files::plan_new(OutputFile which) {
  File& file = files_.at(which);
  if (!is_present(file.name) || is_of_false_start(file.name)) return;
  if (!config_.boolean("overwrite")) {
    const char* obstacle = resumed_ ? "is damaged, has other columns, or belongs to another run than the checkpoint; "
                           : recorder_.restarts_automatically
                               ? "exists, and there is no checkpoint to continue it from; "
                               : "exists; continue its run with --restart auto, ";
    throw InputError(fmt::format("{} {}choose another {}, or set overwrite=true to replace it", file.name.string(),
                                 obstacle, output_keys.at(which)));
  }
  if (grows(which)) file.written = partial_of(file.name);
}

/// The marker holds the settings' hash and then the files that a run began, each ended by a zero byte.
bool Files::is_of_false_start(const fs::path& path) const {
  if (resumed_ || !recorder_.restarts_automatically) return false;
  std::ifstream marker(start_marker_of(recorder_.checkpoint));
  std::string entry;
  if (!std::getline(marker, entry, '\0') || entry != recorder_.settings_hash) return false;
  while (std::getline(marker, entry, '\0')) {
    if (entry == path) return true;
  }
  return false;
}

void Files::remove_start_marker() const { millrace::detail::remove_file(start_marker_of(recorder_.checkpoint)); }

void Files::open() {
  std::string begun;
  for (const File& file : files_) {
    const bool is_own = file.written != file.name || !is_present(file.name) || is_of_false_start(file.name);
    if (!file.name.empty() && is_own) begun += file.written.string() + '\0';
  }
  if (resumed_) {
    remove_start_marker();
  } else if (!begun.empty()) {
    millrace::detail::write_text_file(start_marker_of(recorder_.checkpoint), recorder_.settings_hash + '\0' + begun);
  }
  for (const OutputFile which : growing_files) {
    File& file = files_.at(which);
    if (file.name.empty()) continue;
    writing(file.written, [&] {
      if (file.continued) return file.open->cut_to(file.extent);
      if (resumed_) millrace::detail::notice(fmt::format("starting {} with the checkpoint's step", file.name.string()));
      file.open = open_file(which, file.written, true);
    });
  }
}

Ticket Files::submit(OutputFile which, std::function<void(GrowingFile&)> action) {
  const File& file = files_.at(which);
  try {
    return recorder_.writer->submit(
        [&file, action = std::move(action)] { writing(file.written, [&] { action(*file.open); }); });
  } catch (const std::exception&) {  // That of an earlier job, which the writer keeps for the driver.
    return {};
  }
}

void Files::add_row(OutputFile which, std::string row) {
  submit(which, [row = std::move(row)](GrowingFile& file) { dynamic_cast<TextFile&>(file).append(row); });
}

void Files::add_frame(OutputFile which, std::shared_ptr<const Sample> sample) {
  await(frame_);
  frame_ = submit(which, [this, which, sample = std::move(sample)](GrowingFile& file) {
    if (auto* const h5md = dynamic_cast<H5mdFile*>(&file)) return h5md->append(*sample);
    dynamic_cast<TextFile&>(file).append([&](const TextSink& sink) {
      if (which == trajectory_file) return write_xyz_frame(sink, system_, *sample, style_);
      const std::string keys = fmt::format("force_spread={:.6e} ", sample->thermo.force_spread);
      write_xyz_frame(sink, system_, *sample, {.velocities = false, .masses = style_.masses}, keys);
    });
  });
}

void Files::commit_all() {
  for (const OutputFile which : growing_files) {
    File& file = files_.at(which);
    if (!file.name.empty()) await(submit(which, [&](GrowingFile& open) { file.extent = open.commit(); }));
  }
}

FileMarks Files::commit_for_checkpoint() {
  if (++checkpoints_ == 2) remove_start_marker();
  commit_all();
  FileMarks marks;
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const File& file = files_.at(index);
    marks.at(index) = {file.extent, place_of(file), file.written != file.name ? 1.0 : 0.0};
  }
  return marks;
}

void Files::close() {
  remove_start_marker();
  commit_all();
  recorder_.writer->drain();
  for (File& file : files_) {
    file.open.reset();
    if (file.written != file.name) millrace::detail::move_file(file.written, file.name);
  }
}

void Files::write_whole(OutputFile which, const std::string& text) const {
  millrace::detail::write_text_file(files_.at(which).name, text);
}

void Files::write_whole(OutputFile which, const TextPieces& pieces) const {
  millrace::detail::TextOutput output(files_.at(which).name);
  pieces([&](std::string_view piece) { output.append(piece); });
  output.commit();
}

std::string Files::abandon() {
  remove_start_marker();
  commit_all();
  std::string kept;
  for (const OutputFile which : growing_files) {
    const File& file = files_.at(which);
    if (file.extent.size == 0) continue;
    const bool frames = which == trajectory_file || which == uncertain_file;
    kept += fmt::format("\nThe {} so far are in {}", frames ? "good frames" : "rows", file.written.string());
    kept += file.written == file.name ? "." : fmt::format("; {} is unchanged.", file.name.string());
  }
  return kept;
}

}  // namespace millrace::potential::detail::md
