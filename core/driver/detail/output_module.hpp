#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/driver/module.hpp"

namespace millrace::detail {

struct OutputContents;

/// In seconds.
struct TimeSpan {
  double begin = 0;
  double end = 0;
};

/// A module that composes each output file itself, where a plain Module's files choose among the fields of its State.
/// Files are numbered as in chosen_outputs(), and then as in ModuleHooks::output_files.
class OutputModule : public Module {
 public:
  [[nodiscard]] virtual const OutputContents& contents(std::size_t file) const = 0;

  /// Collective; may wait. Takes the place of prepare_output(): fills the fields of these files.
  virtual void prepare_records(Stream& stream, std::span<const std::size_t> files) = 0;

  /// What a file of means would cover if it were recorded now; nothing if there is no sample. Equal on all ranks.
  [[nodiscard]] virtual std::optional<TimeSpan> averaged_span(const Clock& clock) const = 0;

  /// How many runs it integrates side by side.
  [[nodiscard]] virtual int members() const = 0;

  /// Whether a restart goes on if its checkpoint lacks this field, which then keeps its value.
  [[nodiscard]] virtual bool is_optional(const std::string& field) const = 0;

  /// What to do instead, if a restart's checkpoint lacks another field or has it in another shape.
  [[nodiscard]] virtual std::string restart_advice() const = 0;

  /// Collective. Called in place of initialize(), once a restart has filled the checkpointed fields.
  virtual void resume(Stream& stream, const Clock& clock) = 0;
};

}  // namespace millrace::detail
