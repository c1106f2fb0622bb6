#include "core/driver/program.hpp"

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <new>

#include "core/build_config.hpp"
#include "core/comm/detail/mpi_session.hpp"
#include "core/comm/detail/settings.hpp"
#include "core/config/detail/case_file.hpp"
#include "core/config/detail/command_line.hpp"
#include "core/config/detail/help.hpp"
#include "core/config/detail/toml_text.hpp"
#include "core/driver/detail/console.hpp"
#include "core/driver/detail/job.hpp"
#include "core/driver/detail/keys.hpp"
#include "core/driver/detail/profiling.hpp"
#include "core/driver/detail/signals.hpp"
#include "core/driver/detail/simulation.hpp"
#include "core/driver/detail/version.hpp"
#include "core/driver/detail/wall_clock.hpp"
#include "core/error.hpp"
#include "core/io/detail/text_decoder.hpp"
#include "core/text.hpp"

namespace millrace {
namespace {

using detail::CommandLine;
using detail::Invocation;

Schema schema_of(const Verb& verb) {
  Schema schema;
  if (verb.describe) verb.describe(schema);
  if (verb.module) detail::describe_run_keys(schema, verb.module->result_key != nullptr);
  if (verb.module && verb.module->result_key != nullptr) schema.key(verb.module->result_key).result();
  detail::describe_common_keys(schema, verb.default_precision);
  detail::describe_profile_keys(schema);
  detail::describe_comm(schema);
  return schema;
}

std::string help_text(const AppInfo& app, const std::vector<Verb>& verbs, const std::string& chosen) {
  std::vector<detail::VerbHelp> shown;
  for (const Verb& verb : verbs) {
    if (chosen.empty() || verb.name == chosen) shown.push_back({verb.name, verb.description, schema_of(verb)});
  }
  return detail::help_text(app.name, app.description, shown);
}

std::string version_text(const AppInfo& app) {
  std::string text = concat(app.name, " " MILLRACE_VERSION "\nback end: ", backend_name(), "\nlibraries:\n");
  for (const std::string& library : backend_libraries()) text += concat("  ", library, "\n");
  for (const std::string& library : detail::host_libraries()) text += concat("  ", library, "\n");
  return text;
}

Invocation invocation_of(const AppInfo& app, const Verb& verb, const CommandLine& line, const Communicator& comm) {
  Invocation call{app.name, comm, Config(schema_of(verb)), line.case_file.value_or(""), line.restart, line.profile};
  call.schema = call.config.schema();
  if (verb.module) call.result_key = verb.module->result_key;
  if (verb.module) call.file_keys = verb.module->file_keys;
  if (line.case_file) {
    Config of_command_line = call.config;
    of_command_line.read_assignments(line.assignments);
    const std::string encoding = detail::encoding_setting(of_command_line);
    std::string contents;
    const auto read = [&] {
      contents = detail::decode_text(detail::read_case_file(*line.case_file), line.case_file->string(), encoding);
      if (verb.translate_case) contents = verb.translate_case(contents, *line.case_file);
    };
    comm.on_root(read, "rank 0 to read the case file");
    comm.broadcast(contents);
    call.config.read_case(contents, *line.case_file);
  }
  call.config.read_assignments(line.assignments);
  return call;
}

int execute(Invocation& call, const Verb& verb) {
  detail::release_stop_signals();
  if (call.restart) throw InputError(concat("--restart does not apply to ", verb.name, ", which has no checkpoints"));
  detail::claim_reports(call);
  detail::configure_comm(call.config);
  detail::set_input_encoding(detail::encoding_setting(call.config));
  detail::Job job(call);
  Summary summary;
  verb.execute(job.context(), summary);
  job.report(summary);
  return detail::exit_done;
}

int dispatch(int argc, char** argv, const AppInfo& app, const std::vector<Verb>& verbs) {
  const Communicator comm = Communicator::world().duplicate();
  std::vector<std::string> names(verbs.size());
  std::transform(verbs.begin(), verbs.end(), names.begin(), [](const Verb& verb) { return verb.name; });
  const CommandLine line = detail::parse_command_line(argc, argv, names);
  if (line.help || line.version) {
    if (comm.rank() == 0) detail::print_result(line.help ? help_text(app, verbs, line.verb) : version_text(app));
    return detail::exit_done;
  }
  const Verb& verb =
      verbs.at(static_cast<std::size_t>(std::find(names.begin(), names.end(), line.verb) - names.begin()));
  Invocation call = invocation_of(app, verb, line, comm);
  return verb.module ? detail::simulate(call, *verb.module) : execute(call, verb);
}

/// Kokkos reports that as a std::runtime_error in most versions.
bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         std::string_view(error.what()).find("failed to allocate") != std::string_view::npos;
}

[[noreturn]] void fail(const AppInfo& app, const std::exception& error) {
  std::string message = error.what();
  if (is_out_of_memory(error)) {
    message = concat("out of memory; choose a smaller problem or single precision, or use more nodes (", message, ")");
  }
  const bool bad_input = dynamic_cast<const InputError*>(&error) != nullptr;
  detail::end_job(concat(app.name, ": error: ", message), bad_input ? detail::exit_bad_input : detail::exit_failed);
}

}  // namespace

int run_program(int argc, char** argv, const AppInfo& app, const std::vector<Verb>& verbs) {
  detail::catch_stop_signals();
  detail::wall_seconds();
  // Where flock fails, as on some cluster file systems, HDF5 would refuse to read netCDF-4 input.
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);  // NOLINT(concurrency-mt-unsafe): no thread has been started
  // With its default of 8 hardware queues, CUDA would make the streams of an ensemble wait for one another.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);  // NOLINT(concurrency-mt-unsafe): likewise
  std::optional<detail::MpiSession> session;
  try {
    session.emplace(argc, argv);
    const int status = dispatch(argc, argv, app, verbs);
    detail::require_standard_output_written();
    return status;
  } catch (const std::exception& error) {
    fail(app, error);
  }
}

}  // namespace millrace
