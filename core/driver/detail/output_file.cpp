#include "core/driver/detail/output_file.hpp"

#include <optional>

#include "core/text.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t most_files = 32;  // Each takes two MPI communicators.

void describe_table(Schema& schema, const std::string& table, bool named) {
  const char* file =
      named ? "a further netCDF file, with variables and an interval of its own" : "netCDF file for the records";
  schema.path(table + ".file", std::nullopt, file).default_note("no output").result().operational();
  schema.duration(table + ".every", std::nullopt, "simulated time between records")
      .positive()
      .default_note("the first and last state")
      .operational();
  schema.integer(table + ".every_steps", std::nullopt, "steps between records").positive().operational();
  schema.alternatives(table + ".every", table + ".every_steps");
  schema.choice(table + ".precision", std::nullopt, {"single", "double"}, "precision of the records")
      .default_note(named ? "output.precision" : "that of the run")
      .operational();
  schema.texts(table + ".variables", {}, "what to record").default_note("the model's usual fields").operational();
  schema.integer(table + ".compression", 0, "level of lossless compression; 0 is none").range(0, 9).operational();
}

}  // namespace

bool OutputFile::record_due(std::int64_t step, const Schedule& schedule) const {
  if (step == 0) return !means;
  return cadence.is_set() ? cadence.due(step, schedule.timeline) : !means && step == schedule.last_step;
}

void describe_output_keys(Schema& schema) {
  describe_table(schema, "output", false);
  describe_table(schema, "output.NAME", true);
}

std::vector<OutputFile> chosen_outputs(const Config& config) {
  std::vector<OutputFile> files;
  const auto add = [&](const std::string& table) {
    const std::string key = table + ".file";
    if (!config.has(key)) return;
    if (files.size() == most_files) config.reject(key, concat("a run can have at most ", most_files, " output files"));
    files.push_back({key, table, read_cadence(config, table)});
  };
  add("output");
  for (const std::string& name : config.tables("output")) add("output." + name);
  return files;
}

}  // namespace millrace::detail
