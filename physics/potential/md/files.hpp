#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "core/driver/module.hpp"
#include "core/io/background_writer.hpp"
#include "core/results/result_file.hpp"
#include "physics/potential/md/frames.hpp"

namespace millrace::potential::detail::md {

/// How far a file had got, in numbers that a double holds.
struct Extent {
  double size = 0;  ///< Bytes or frames.
  double hash = 0;  ///< Of what came last.
};

/// A file that a run appends to, and that a restart cuts back to its checkpoint.
class GrowingFile {
 public:
  GrowingFile() = default;
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  virtual ~GrowingFile() = default;

  [[nodiscard]] virtual internal::Chunking chunking(const std::string& /*series*/) const { return {}; }
  /// Between these two, the atoms of a frame come from a FrameSender.
  virtual internal::ArrayFile& begin_frame(const Thermo& thermo) = 0;
  virtual void end_frame(const Thermo& thermo) = 0;
  /// Whether it starts with what it held at that extent, and is laid out as this run would lay it out.
  [[nodiscard]] virtual bool reaches(const Extent& extent) = 0;
  virtual void cut_to(const Extent& extent) = 0;
  /// Makes all so far durable.
  virtual Extent commit() = 0;
};

/// A trajectory in H5MD 1.1. One thread at a time may use HDF5.
std::unique_ptr<GrowingFile> open_h5md(const std::filesystem::path& path, bool create, const System& system,
                                       const FrameStyle& style);

/// 53 bits that stand for the bytes.
double hash_of(std::string_view bytes);

/// What a checkpoint knows of one file.
struct FileMark {
  Extent extent;
  double place = 0;    ///< A hash of its path from the checkpoint; 0 if the run had no such file.
  double partial = 0;  ///< 1 if it was being written beside another run's file.
};
/// Those of output_keys, and then of the further files.
using FileMarks = std::vector<FileMark>;

/// One that a keyword writes, beside output.results.
struct FurtherFile {
  std::filesystem::path name;
  bool grows = true;  ///< Otherwise each state replaces the one before.
};

/// Where those files go.
std::filesystem::path folder_of_results(const Settings& settings);
/// What messages call them, in place of a key.
inline constexpr const char* further_role = "folder for output.results";

/// The files of a run, on rank 0. They are written by the driver's writer thread, which also reports their failures.
class Files {
 public:
  /// Decides which files are continued, given a checkpoint's marks, and changes none. Throws InputError if another
  /// run's file is in the way.
  Files(const Context& context, const Settings& settings, const System& system, std::span<const FurtherFile> further,
        const FileMarks* marks, std::int64_t step);

  [[nodiscard]] bool continues(OutputFile which) const { return files_.at(which).continued; }
  [[nodiscard]] ResultFile& result(int which) { return files_.at(which).result; }

  /// Whether an earlier attempt at this run ended before its first checkpoint.
  [[nodiscard]] bool follows_false_start() const { return is_of_false_start(files_[results_file].result.path()); }

  /// Creates the new files, and cuts the others back to the checkpoint.
  void open();

  /// To one of the tables.
  void add_row(int which, std::string row);
  /// For the writer thread: a piece of a frame that comes as text. The file keeps nothing of one without its last.
  void add_piece(int which, std::string_view piece, bool is_last);
  /// For the writer thread, or until that has a job.
  [[nodiscard]] GrowingFile& growing(OutputFile which) { return *files_.at(which).open; }

  /// Waits until all so far is durable. The checkpoint before must have been committed.
  FileMarks commit_for_checkpoint();

  /// For a run that has ended or stopped: waits. Only a `finished` one replaces earlier results. Throws RunError.
  void close(bool finished);
  /// For a run that has failed. Waits, and returns lines that say what has been kept.
  std::string abandon();

 private:
  struct File {
    ResultFile result;
    bool grows = true, continued = false;
    Extent extent;
    std::unique_ptr<GrowingFile> open;
  };

  [[nodiscard]] std::unique_ptr<GrowingFile> open_file(int which, const std::filesystem::path& path, bool create) const;
  [[nodiscard]] double place_of(const File& file) const;
  [[nodiscard]] bool is_same_folder(const FileMarks& marks) const;
  void take_up_further(const FileMarks& marks, std::int64_t step);
  bool take_up(int which, const FileMark& mark);
  [[nodiscard]] bool came_with_checkpoint(const FileMarks& marks, std::int64_t step) const;
  [[nodiscard]] bool is_of_false_start(const std::filesystem::path& path) const;
  internal::Ticket submit(int which, std::function<void(GrowingFile&)> action);
  void commit_all();
  void remove_start_marker() const;

  const Settings& settings_;
  const System& system_;
  internal::JobStart job_;
  bool resumed_;
  std::vector<File> files_;
  std::vector<int> growing_;
  int checkpoints_ = 0;
};

}  // namespace millrace::potential::detail::md
