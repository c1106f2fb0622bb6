#pragma once

#include <filesystem>
#include <string>

#include "core/driver/module.hpp"
#include "core/driver/result_file.hpp"

namespace millrace::detail {

class BackgroundWriter;

/// What the driver lends to a RecordingModule. Only rank 0 has the writer and the path.
struct Recorder {
  /// Also writes the checkpoints, so none is committed after a job of the module has failed. It has finished its jobs
  /// before finish() is called, and before the module is destroyed.
  BackgroundWriter* writer = nullptr;
  std::filesystem::path checkpoint;
  std::string settings_hash;
  bool restarts_automatically = false;
  ResultFile::Continuation continuation = ResultFile::Continuation::in_place;
  bool has_moved = false;  ///< The checkpoint is in another folder than it was written in.
  bool changes_settings = false;
};

/// An IterativeModule that has a clock of its own, and appends to files of its own formats while it runs.
///
/// In place of result_key it has `static constexpr std::array file_keys`, the keys of those files. The driver checks
/// and claims them, and puts checkpoints beside the first that is set; whether one may be replaced is for the module to
/// decide. The module also declares checkpoint.every.
class RecordingModule : public IterativeModule {
 public:
  /// Precedes initialize() or resume().
  virtual void attach(const Recorder& recorder) = 0;

  /// Whether the module wants a checkpoint of the present state. Equal on all ranks.
  [[nodiscard]] virtual bool checkpoint_due() const = 0;

  /// Collective, and precedes each check, which is not. Takes the steps that the module has put off.
  virtual void settle(Stream& stream) = 0;

  /// Collective. Fills the checkpointed fields, once the checkpoint before has been committed.
  virtual void prepare_checkpoint(Stream& stream) = 0;
};

/// While this file exists, the files of a RecordingModule may be those of a run that has had no checkpoint yet.
inline std::filesystem::path start_marker_of(const std::filesystem::path& checkpoint) {
  return checkpoint.string() + ".pending";
}

}  // namespace millrace::detail
