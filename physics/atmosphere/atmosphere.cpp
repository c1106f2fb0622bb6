#include "physics/atmosphere/atmosphere.hpp"

#include <algorithm>

#include "core/state/state.hpp"
#include "physics/atmosphere/detail/driver_hooks.hpp"
#include "physics/atmosphere/detail/idle_keys.hpp"
#include "physics/atmosphere/detail/mesh_choice.hpp"
#include "physics/atmosphere/output/snapshot_file.hpp"
#include "physics/atmosphere/statistics/statistics_file.hpp"

namespace millrace::atmosphere {
namespace {

using detail::GridInputs;
using detail::Settings;
using millrace::detail::OutputFile;

Sphere make_sphere(const Context& context) {
  const Settings settings = detail::read_settings(context.config);
  const detail::MeshShape mesh = detail::read_mesh(context.config);
  return {GaussianGrid(settings.truncation, settings.longitudes),
          ProcessMesh(context.comm, {mesh.horizontal, mesh.vertical})};
}

/// About how many grid fields of one layer a member holds for output and statistics, with the driver's copies.
double layers_for_output(const Config& config, const Settings& settings, bool alone) {
  const double usual =
      GridInputs::for_diagnostics(settings).count + static_cast<double>(settings.tracers.size()) * settings.layers();
  const auto listed = [&](const std::string& key) {
    return config.has(key) ? static_cast<double>(config.texts(key).size()) * settings.layers() : 0;
  };
  const std::vector<OutputFile> files = millrace::detail::chosen_outputs(config);
  double layers = files.empty() && detail::statistics_files(config).empty() ? 0 : usual;
  for (const OutputFile& file : files) {
    const double chosen = listed(file.table + ".variables");
    const auto levels = static_cast<double>(detail::pressure_levels(config, file.table).size());
    const double written = (chosen > 0 ? chosen : usual) * (levels > 0 ? levels / settings.layers() : 1);
    layers += chosen + (alone && levels == 0 ? 1 : 2) * written;
  }
  return layers + listed("statistics.variables") + 9 * listed("statistics.maps");  // Four copies, in double precision.
}

}  // namespace

template <class Real>
struct Atmosphere<Real>::Impl {
  Impl(const Context& context, const detail::ForcingKinds<Real>& forcings)
      : ensemble(context, make_sphere(context), forcings) {
    for (const OutputFile& file : millrace::detail::chosen_outputs(context.config)) add(context, file);
    for (const OutputFile& file : detail::statistics_files(context.config)) add(context, file);
  }

  void add(const Context& context, const OutputFile& file) {
    if (file.means) {
      files.push_back(std::make_unique<detail::StatisticsFile<Real>>(context.config, ensemble));
    } else {
      files.push_back(std::make_unique<detail::SnapshotFile<Real>>(context.stream, context.config, file, ensemble));
    }
    contents.push_back(files.back()->file().contents());
    detail::date_records(contents.back(), context.config);
  }

  const detail::Member<Real>& first() const { return ensemble.members().front(); }

  detail::Ensemble<Real> ensemble;
  std::vector<std::unique_ptr<detail::RecordMaker<Real>>> files;
  std::vector<detail::OutputContents> contents;
};

template <class Real>
void Atmosphere<Real>::describe(Schema& schema) {
  detail::describe_keys(schema);
  detail::describe_ensemble_keys(schema);
  detail::describe_statistics_keys(schema);
  detail::describe_output_keys(schema);
}

template <class Real>
void Atmosphere<Real>::resolve(Config& config, const Communicator& comm) {
  detail::resolve_keys(config, comm);
  detail::resolve_ensemble_keys(config, comm);
  detail::check_output_keys(config);
  detail::reject_idle_keys(config);
  detail::check_statistics_keys(config);
}

template <class Real>
millrace::detail::ModuleHooks Atmosphere<Real>::driver_hooks() {
  return detail::driver_hooks();
}

template <class Real>
double Atmosphere<Real>::memory_needed(const Config& config, const Communicator& /*comm*/) {
  const Settings settings = detail::read_settings(config);
  const detail::MeshShape mesh = detail::read_mesh(config);
  const millrace::detail::SphereSize size{settings.truncation, settings.longitudes, mesh.horizontal, mesh.vertical};
  const detail::TransformMethod method = detail::transform_method(config);
  const auto members = static_cast<double>(config.has("ensemble.only") ? 1 : config.integer("ensemble.members"));

  const double diagnostics = size.pseudo_spectral(GridInputs::for_diagnostics(settings).count, 0, method);
  const double output = layers_for_output(config, settings, members == 1) * size.grid_points();
  const double member = detail::ModelRun<Real>::memory_needed(config, size) + sizeof(Real) * (diagnostics + output);
  const double start =
      size.tables() + 2 * size.pseudo_spectral(8, 0, method) + (8 + 4 * settings.layers()) * size.grid_points();
  return members * member + sizeof(double) * start;
}

template <class Real>
Atmosphere<Real>::Atmosphere(const Context& context, State& state, const detail::ForcingKinds<Real>& forcings)
    : impl_(std::make_unique<Impl>(context, forcings)) {
  detail::add_state_dimensions(state, impl_->ensemble.sphere(), impl_->first().run.settings());
  impl_->ensemble.declare(state);
}

template <class Real>
Atmosphere<Real>::~Atmosphere() = default;

template <class Real>
void Atmosphere<Real>::initialize(Stream& /*stream*/) {
  impl_->ensemble.initialize();
}

template <class Real>
void Atmosphere<Real>::resume(Stream& /*stream*/, const Clock& clock) {
  impl_->ensemble.between_steps([&] { impl_->ensemble.resume(clock); });
}

template <class Real>
void Atmosphere<Real>::step(Stream& /*stream*/, const Clock& clock) {
  impl_->ensemble.step(clock);
}

template <class Real>
void Atmosphere<Real>::prepare_records(Stream& stream, std::span<const std::size_t> files) {
  impl_->ensemble.between_steps([&] {
    for (const std::size_t file : files) impl_->files[file]->fill();
  });
  for (const std::size_t file : files) impl_->files[file]->file().summarise(stream);
}

template <class Real>
void Atmosphere<Real>::prepare_output(Stream& stream) {
  for (std::size_t file = 0; file < impl_->files.size(); ++file) prepare_records(stream, {&file, 1});
}

template <class Real>
const millrace::detail::OutputContents& Atmosphere<Real>::contents(std::size_t file) const {
  return impl_->contents.at(file);
}

template <class Real>
std::optional<millrace::detail::TimeSpan> Atmosphere<Real>::averaged_span(const Clock& clock) const {
  return impl_->first().climate ? impl_->first().climate->sampling().span(clock) : std::nullopt;
}

template <class Real>
int Atmosphere<Real>::members() const {
  return static_cast<int>(impl_->ensemble.members().size());
}

template <class Real>
bool Atmosphere<Real>::is_optional(const std::string& field) const {
  return field.find(detail::statistics_prefix) != std::string::npos ||
         field.find(detail::fixer_targets_name) != std::string::npos;
}

template <class Real>
std::string Atmosphere<Real>::restart_advice() const {
  return std::string("for another grid, or further tracers or surface fields, ") + detail::new_run_advice;
}

template <class Real>
void Atmosphere<Real>::check(Stream& /*stream*/, const Clock& clock) {
  impl_->ensemble.check(clock);
}

template <class Real>
std::int64_t Atmosphere<Real>::steps_between_checks() const {
  return impl_->first().watch.steps_between_checks();
}

template <class Real>
std::string Atmosphere<Real>::status() const {
  return impl_->ensemble.status();
}

template class Atmosphere<float>;
template class Atmosphere<double>;

}  // namespace millrace::atmosphere
