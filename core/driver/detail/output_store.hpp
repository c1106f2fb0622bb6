#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/driver/detail/output_module.hpp"
#include "core/driver/detail/run_files.hpp"
#include "core/io/detail/record_file.hpp"
#include "core/state/detail/stored_field.hpp"

namespace millrace::detail {

/// What a record stands for.
struct RecordStamp {
  Clock clock;
  std::optional<TimeSpan> mean_over{};
  bool provisional = false;  ///< The mean goes on, and the next record replaces this one.
};

/// One output file of a run, and when it is committed. It lives on rank 0, and one thread at a time uses it.
class OutputStore {
 public:
  /// Opens the file, and drops its records after `first_step`.
  OutputStore(OutputTarget target, const RecordLayout& layout, const std::string& run_id, std::int64_t first_step);

  void begin_record();
  void write(const StoredField& field, Slab slab, const void* data);
  void end_record(const RecordStamp& stamp);

  void commit();
  /// Commits waiting records, unless the last commit was a moment ago.
  void commit_when_due();
  void mark_checkpointed();

  /// The file must have been committed. It takes an earlier result's name only if the run is `finished`.
  void close(bool finished);
  /// Saves what can be saved, and returns a line that says what there is, if anything.
  std::string abandon();

  [[nodiscard]] std::int64_t records() const { return committed_records_; }

 private:
  OutputTarget target_;
  std::optional<RecordFile> file_;
  std::int64_t provisional_step_ = -1;
  std::int64_t committed_records_ = 0;
  bool uncommitted_ = false;
  bool marked_checkpointed_ = false;
  double next_commit_ = 0;
};

}  // namespace millrace::detail
