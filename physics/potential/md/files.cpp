#include "physics/potential/md/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "core/base/messages.hpp"
#include "core/error.hpp"
#include "core/io/posix_file.hpp"
#include "core/results/named_files.hpp"

namespace millrace::potential::detail::md {
namespace {

namespace fs = std::filesystem;
using internal::is_present;
using internal::start_marker_of;
using internal::StorageFault;
using internal::Ticket;

constexpr int keyed_files = output_keys.size();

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

/// A table, or frames of extended XYZ. It keeps nothing of a row or a frame that could not be written whole.
class TextFile final : public GrowingFile {
 public:
  /// A new file gets the heading. The frames of a committee `show_spread`.
  TextFile(const fs::path& path, bool create, std::string heading, const System& system, const FrameStyle& style,
           bool show_spread)
      : file_(path, O_RDWR | (create ? O_CREAT | O_TRUNC : 0)),
        heading_(std::move(heading)),
        frame_(system, style, [this, path](std::string_view piece) { writing(path, [&] { append_text(piece); }); }),
        show_spread_(show_spread),
        size_(file_.size()) {
    if (!create) return;
    append_text(heading_);
    internal::sync_folder_of(path);
  }

  /// A failure elsewhere may have kept the rest of a frame from coming.
  ~TextFile() override {
    try {
      if (frame_begin_) file_.resize(*frame_begin_);
    } catch (const StorageFault&) {  // The run is failing already.
    }
  }

  void append_text(std::string_view text) {
    try {
      file_.write(size_, std::as_bytes(std::span(text)));
    } catch (const StorageFault&) {
      file_.resize(frame_begin_.value_or(size_));
      throw;
    }
    size_ += text.size();
  }

  void append_piece(std::string_view piece, bool is_last) {
    if (!frame_begin_) frame_begin_ = size_;
    append_text(piece);
    if (is_last) frame_begin_.reset();
  }

  internal::ArrayFile& begin_frame(const Thermo& thermo) override {
    frame_begin_ = size_;
    return frame_.begin(thermo, show_spread_ ? fmt::format("force_spread={:.6e} ", thermo.force_spread) : "");
  }

  void end_frame(const Thermo& /*thermo*/) override { frame_begin_.reset(); }

  bool reaches(const Extent& extent) override {
    return extent.size >= 0 && extent.size <= static_cast<double>(size_) && bytes(0, heading_.size()) == heading_ &&
           hash_before(static_cast<std::uint64_t>(extent.size)) == extent.hash;
  }

  void cut_to(const Extent& extent) override {
    if (static_cast<double>(size_) == extent.size) return;
    size_ = static_cast<std::uint64_t>(extent.size);
    file_.resize(size_);
  }

  Extent commit() override {
    file_.sync();
    return {static_cast<double>(size_), hash_before(size_)};
  }

 private:
  [[nodiscard]] std::string bytes(std::uint64_t begin, std::uint64_t end) const {
    std::string text(end - begin, '\0');
    file_.read(begin, std::as_writable_bytes(std::span(text)));
    return text;
  }

  [[nodiscard]] double hash_before(std::uint64_t end) const {
    return hash_of(bytes(end - std::min<std::uint64_t>(end, 4096), end));
  }

  internal::PosixFile file_;
  std::string heading_;
  XyzText frame_;
  bool show_spread_;
  std::uint64_t size_;
  std::optional<std::uint64_t> frame_begin_;
};

}  // namespace

double hash_of(std::string_view bytes) {
  std::uint64_t hash = 0;
  for (const char letter : bytes) hash = internal::mix_bits(hash ^ static_cast<unsigned char>(letter));
  return static_cast<double>(hash >> 11U);
}

fs::path folder_of_results(const Settings& settings) {
  return internal::resolved(settings.output.wants(results_file) ? settings.output.files[results_file].parent_path()
                                                                : ".");
}

Files::Files(const Context& context, const Settings& settings, const System& system,
             std::span<const FurtherFile> further, const FileMarks* marks, std::int64_t step)
    : settings_(settings), system_(system), job_(*context.start), resumed_(marks != nullptr) {
  const Config& config = context.config;
  for (int which = 0; which < keyed_files; ++which) {
    const char* key = output_keys.at(which);
    files_.push_back({ResultFile::check(config, key, internal::file_setting(config, key)).claim(),
                      which != rdf_file && which != structure_file,
                      false,
                      {},
                      {}});
  }
  for (const FurtherFile& file : further) {
    files_.push_back({ResultFile::check(config, further_role, folder_of_results(settings) / file.name).claim(),
                      file.grows,
                      false,
                      {},
                      {}});
  }
  for (int which = 0; which < std::ssize(files_); ++which) {
    if (!files_[which].grows) continue;
    growing_.push_back(which);
    if (marks != nullptr && (which < keyed_files || is_same_folder(*marks))) {
      files_[which].continued = take_up(which, marks->at(which));
    }
  }
  if (marks != nullptr && is_same_folder(*marks)) take_up_further(*marks, step);
  // The files that are written whole come after the last checkpoint, which therefore knows only their places.
  if (marks != nullptr && job_.continuation != ResultFile::Continuation::on_a_copy &&
      (!job_.has_moved || came_with_checkpoint(*marks, step))) {
    for (const OutputFile which : {rdf_file, structure_file}) {
      const FileMark& mark = marks->at(which);
      files_.at(which).continued = mark.place == place_of(files_.at(which)) && mark.partial == 0;
    }
  }
  const char* obstacle = internal::obstacle_to_run(resumed_, job_.restarts_automatically);
  for (File& file : files_) {
    if (!file.continued) file.result.begin([&](const fs::path& path) { return is_of_false_start(path); }, obstacle);
  }
}

/// A branch under another name in that folder must leave the further files to the run that it comes from.
bool Files::is_same_folder(const FileMarks& marks) const {
  return marks[results_file].place == place_of(files_[results_file]);
}

/// Those that had no contents to be known by: a stage's tables are written at its end, after its last checkpoint.
void Files::take_up_further(const FileMarks& marks, std::int64_t step) {
  if (job_.has_moved && !came_with_checkpoint(marks, step)) return;
  for (int which = results_file; which < std::ssize(files_); ++which) {
    File& file = files_[which];
    const FileMark& mark = marks[which];
    if (file.continued || mark.extent.size > 0 || mark.place != place_of(file)) continue;
    const auto is_own = [&](const fs::path& path) {
      return (path == file.result.draft_path()) == (mark.partial != 0 && is_present(file.result.draft_path()));
    };
    file.continued = file.result.resume(is_own, job_.continuation);
  }
}

/// Otherwise the checkpoint may have been put among strangers that have the names of its run's files.
bool Files::came_with_checkpoint(const FileMarks& marks, std::int64_t step) const {
  constexpr std::size_t two_lines = 4096;
  const ResultFile& structure = files_.at(structure_file).result;
  const auto is_known = [&](int which) { return files_.at(which).continued && marks.at(which).extent.size > 0; };
  if (std::ranges::any_of(growing_, is_known)) return true;
  if (!structure.wanted()) return is_present(files_.at(rdf_file).result.path().string() + ".checkpoint.h5");
  return internal::beginning_of(structure.path(), two_lines).find(fmt::format(" step={} ", step)) != std::string::npos;
}

std::unique_ptr<GrowingFile> Files::open_file(int which, const fs::path& path, bool create) const {
  const FrameStyle style = style_of(which == uncertain_file ? uncertain_file : trajectory_file, settings_, system_);
  if (which == trajectory_file && is_h5md(trajectory_file, settings_.output))
    return open_h5md(path, create, system_, style);
  std::string heading;
  if (which == thermo_file) heading = thermo_heading(system_);
  if (which == msd_file) heading = displacement_heading(system_);
  if (which == heat_file) heading = heat_heading();
  return std::make_unique<TextFile>(path, create, heading, system_, style, which == uncertain_file);
}

double Files::place_of(const File& file) const {
  if (!file.result.wanted()) return 0;
  return hash_of(file.result.path().lexically_relative(job_.checkpoint.parent_path()).string());
}

/// A file is known by its contents, so that it may have been renamed; one without contents so far, by its place.
bool Files::take_up(int which, const FileMark& mark) {
  File& file = files_.at(which);
  if (mark.extent.size == 0 && mark.place != place_of(file)) return false;
  const auto is_own = [&](const fs::path& path) {
    // Every file begins with nothing, so one that was empty is known only where the checkpoint left it.
    const bool elsewhere = (mark.partial != 0) != (path != file.result.path()) || job_.has_moved;
    if (mark.extent.size == 0 && elsewhere) return false;
    if (mark.partial != 0 && path == file.result.path() && is_present(file.result.draft_path())) return false;
    try {
      return open_file(which, path, false)->reaches(mark.extent);
    } catch (const std::runtime_error&) {  // It cannot be read, or is laid out in another way.
      return false;
    }
  };
  if (!file.result.resume(is_own, job_.continuation)) return false;
  file.extent = mark.extent;
  return true;
}

/// The marker holds the settings' hash and then the files that a run began, each ended by a zero byte.
bool Files::is_of_false_start(const fs::path& path) const {
  if (resumed_ || !job_.restarts_automatically) return false;
  std::ifstream marker(start_marker_of(job_.checkpoint));
  std::string entry;
  if (!std::getline(marker, entry, '\0') || entry != job_.settings_hash) return false;
  while (std::getline(marker, entry, '\0')) {
    if (entry == path) return true;
  }
  return false;
}

void Files::remove_start_marker() const { internal::remove_file(start_marker_of(job_.checkpoint)); }

void Files::open() {
  std::string begun;
  for (const File& file : files_) {
    if (file.result.wanted()) begun += file.result.working_path().string() + '\0';
  }
  if (resumed_) {
    remove_start_marker();
  } else if (!begun.empty()) {
    internal::write_text_file(start_marker_of(job_.checkpoint), job_.settings_hash + '\0' + begun);
  }
  // An empty draft takes the place of an earlier run's file even if this run never gets to write one.
  for (const File& file : std::span(files_).subspan(keyed_files)) {
    if (!file.grows && !file.continued && file.result.replaces()) file.result.draft("");
  }
  for (const int which : growing_) {
    File& file = files_.at(which);
    if (!file.result.wanted()) continue;
    const fs::path path = file.result.working_path();
    if (resumed_ && !file.continued) {
      notice(fmt::format("starting {} with the checkpoint's step", file.result.path().string()));
    }
    writing(path, [&] {
      file.open = open_file(which, path, !file.continued);
      if (file.continued) file.open->cut_to(file.extent);
    });
  }
}

Ticket Files::submit(int which, std::function<void(GrowingFile&)> action) {
  const File& file = files_.at(which);
  try {
    return job_.writer->submit(
        [&file, action = std::move(action)] { writing(file.result.working_path(), [&] { action(*file.open); }); });
  } catch (const std::exception&) {  // That of an earlier job, which the writer keeps for the driver.
    return {};
  }
}

void Files::add_row(int which, std::string row) {
  submit(which, [row = std::move(row)](GrowingFile& file) { static_cast<TextFile&>(file).append_text(row); });
}

void Files::add_piece(int which, std::string_view piece, bool is_last) {
  File& file = files_.at(which);
  if (file.grows) {
    return writing(file.result.working_path(),
                   [&] { static_cast<TextFile&>(*file.open).append_piece(piece, is_last); });
  }
  file.result.append(piece, false);
  if (is_last) file.result.commit(false);
}

void Files::commit_all() {
  for (const int which : growing_) {
    File& file = files_.at(which);
    if (file.result.wanted()) await(submit(which, [&](GrowingFile& open) { file.extent = open.commit(); }));
  }
}

FileMarks Files::commit_for_checkpoint() {
  if (++checkpoints_ == 2) remove_start_marker();
  commit_all();
  FileMarks marks(files_.size());
  for (std::size_t index = 0; index < files_.size(); ++index) {
    const File& file = files_.at(index);
    marks.at(index) = {file.extent, place_of(file), file.result.replaces() ? 1.0 : 0.0};
  }
  return marks;
}

void Files::close(bool finished) {
  remove_start_marker();
  commit_all();
  job_.writer->drain();
  for (const int which : growing_) {
    files_.at(which).open.reset();
    if (finished) files_.at(which).result.finish();
  }
  for (File& file : std::span(files_).subspan(keyed_files)) {
    if (!finished || !is_present(file.result.working_path())) continue;
    file.result.finish();
    std::error_code unknown;
    if (!file.grows && fs::file_size(file.result.path(), unknown) == 0) internal::remove_file(file.result.path());
  }
}

std::string Files::abandon() {
  remove_start_marker();
  commit_all();
  std::string kept;
  for (const int which : growing_) {
    const File& file = files_.at(which);
    if (file.extent.size == 0) continue;
    const bool frames = which == trajectory_file || which == uncertain_file || file.result.path().extension() == ".xyz";
    kept += file.result.kept(frames ? "The good frames so far" : "The rows so far");
  }
  return kept;
}

}  // namespace millrace::potential::detail::md
