#include "physics/atmosphere/atmosphere.hpp"

#include "core/profile/profile.hpp"
#include "core/state/state.hpp"
#include "physics/atmosphere/detail/blow_up_watch.hpp"
#include "physics/atmosphere/detail/diagnostics.hpp"
#include "physics/atmosphere/detail/initial_state.hpp"
#include "physics/atmosphere/detail/mesh_choice.hpp"
#include "physics/atmosphere/detail/model_run.hpp"
#include "physics/atmosphere/detail/stored_fields.hpp"

namespace millrace::atmosphere {
namespace {

using detail::GridInputs;
using detail::Settings;
using detail::TransformMethod;

bool writes_output(const Config& config) { return config.has("output.file") && !config.path("output.file").empty(); }

Sphere make_sphere(const Context& context, const Settings& settings) {
  const detail::MeshShape mesh = detail::read_mesh(context.config);
  return {GaussianGrid(settings.truncation, settings.longitudes),
          ProcessMesh(context.comm, {mesh.horizontal, mesh.vertical})};
}

}  // namespace

template <class Real>
struct Atmosphere<Real>::Impl {
  explicit Impl(const Context& context)
      : settings(detail::read_settings(context.config)),
        sphere(make_sphere(context, settings)),
        run(context.stream, context.config, sphere),
        diagnostics(context.stream, run.space(), settings, writes_output(context.config)),
        watch(settings) {}

  Settings settings;
  Sphere sphere;
  detail::ModelRun<Real> run;
  detail::Diagnostics<Real> diagnostics;
  detail::BlowUpWatch watch;
};

template <class Real>
void Atmosphere<Real>::describe(Schema& schema) {
  detail::describe_keys(schema);
}

template <class Real>
void Atmosphere<Real>::resolve(Config& config, const Communicator& comm) {
  detail::resolve_keys(config, comm);
}

template <class Real>
double Atmosphere<Real>::memory_needed(const Config& config, const Communicator& /*comm*/) {
  const Settings settings = detail::read_settings(config);
  const detail::MeshShape mesh = detail::read_mesh(config);
  const millrace::detail::SphereSize size{settings.truncation, settings.longitudes, mesh.horizontal, mesh.vertical};
  const TransformMethod method = detail::transform_method(config);
  const double layers = settings.layers();
  const int shown = GridInputs::for_diagnostics(settings).count;

  const double output = writes_output(config) ? 2 * shown * size.grid_points() : 0;
  const double start = size.tables() + 2 * size.pseudo_spectral(8, 0, method) + (8 + 4 * layers) * size.grid_points();
  return detail::ModelRun<Real>::memory_needed(config, size) +
         sizeof(Real) * (size.pseudo_spectral(shown, 0, method) + output) + sizeof(double) * start;
}

template <class Real>
Atmosphere<Real>::Atmosphere(const Context& context, State& state) : impl_(std::make_unique<Impl>(context)) {
  const Impl& parts = *impl_;
  const detail::StoredFields stored(parts.sphere, parts.settings);
  stored.describe_file(state, context.config);
  for (const Attribute& attribute : parts.run.attributes()) state.set_attribute(attribute.name, attribute.value);
  detail::CheckpointFields checkpoint(state, parts.sphere, "");
  parts.run.declare(checkpoint);
  if (!writes_output(context.config)) return;
  for (const detail::StoredPart& part : stored.output()) {
    const std::pair places(part.first, part.first + part.count);
    state.add(part.info, Kokkos::subview(parts.diagnostics.fields(), places, Kokkos::ALL, Kokkos::ALL));
  }
}

template <class Real>
Atmosphere<Real>::~Atmosphere() = default;

template <class Real>
void Atmosphere<Real>::initialize(Stream& stream) {
  const Region region("millrace::atmosphere::initial_state");
  impl_->run.initialize(detail::initial_state(stream, impl_->sphere, impl_->settings));
  check(stream, {0, 0, impl_->settings.dt});
}

template <class Real>
void Atmosphere<Real>::step(Stream& stream, const Clock& clock) {
  // A blow-up is reported against the last sound state, which a restart does not have yet.
  if (!impl_->watch.has_judged()) check(stream, clock);
  impl_->run.step(clock);
}

template <class Real>
void Atmosphere<Real>::prepare_output(Stream& /*stream*/) {
  impl_->diagnostics.fill_fields(impl_->run.state());
}

template <class Real>
void Atmosphere<Real>::check(Stream& /*stream*/, const Clock& clock) {
  impl_->watch.judge(impl_->diagnostics.extremes(impl_->run.state()), clock);
}

template <class Real>
std::int64_t Atmosphere<Real>::steps_between_checks() const {
  return impl_->watch.steps_between_checks();
}

template <class Real>
std::string Atmosphere<Real>::status() const {
  return impl_->watch.status();
}

template class Atmosphere<float>;
template class Atmosphere<double>;

}  // namespace millrace::atmosphere
