#include "physics/atmosphere/atmosphere.hpp"

#include "core/profile/profile.hpp"
#include "core/state/state.hpp"
#include "physics/atmosphere/detail/blow_up_watch.hpp"
#include "physics/atmosphere/detail/diagnostics.hpp"
#include "physics/atmosphere/detail/initial_state.hpp"
#include "physics/atmosphere/detail/mesh_choice.hpp"
#include "physics/atmosphere/detail/stored_fields.hpp"
#include "physics/atmosphere/detail/time_stepper.hpp"

namespace millrace::atmosphere {
namespace {

using detail::GridInputs;
using detail::Settings;
using detail::SpectralFields;
using detail::TransformMethod;

bool writes_output(const Config& config) { return config.has("output.file") && !config.path("output.file").empty(); }

TransformMethod transform_method(const Config& config) {
  return config.text("transform.method") == "staged" ? TransformMethod::staged : millrace::detail::fastest_transform;
}

Sphere make_sphere(const Context& context, const Settings& settings) {
  const detail::MeshShape mesh = detail::read_mesh(context.config);
  return {GaussianGrid(settings.truncation, settings.longitudes),
          ProcessMesh(context.comm, {mesh.horizontal, mesh.vertical})};
}

/// Declares the places of a stack, which are the axis `axis` of a View, as fields of their own.
template <class Real>
void declare(State& state, const std::vector<detail::StoredPart>& parts, const DeviceView<Real***>& stack, int axis) {
  for (const detail::StoredPart& part : parts) {
    const std::pair places(part.first, part.first + part.count);
    if (axis == 0) {
      state.add(part.info, Kokkos::subview(stack, places, Kokkos::ALL, Kokkos::ALL));
    } else if (part.info.axes.size() == 3) {
      state.add(part.info, Kokkos::subview(stack, Kokkos::ALL, Kokkos::ALL, places));
    } else {
      state.add(part.info, Kokkos::subview(stack, Kokkos::ALL, Kokkos::ALL, part.first));
    }
  }
}

template <class Real>
void upload(Stream& stream, const SpectralFields<Real>& target, const std::vector<double>& values) {
  const std::vector<Real> rounded(values.begin(), values.end());
  stream.copy_bytes(target.data(), rounded.data(), rounded.size() * sizeof(Real));
  stream.fence();
}

}  // namespace

template <class Real>
struct Atmosphere<Real>::Impl {
  explicit Impl(const Context& context)
      : settings(detail::read_settings(context.config)),
        sphere(make_sphere(context, settings)),
        space(context.stream, sphere, settings, transform_method(context.config)),
        stepper(context.stream, space, settings),
        diagnostics(context.stream, space, settings, writes_output(context.config)),
        watch(settings) {}

  Settings settings;
  Sphere sphere;
  detail::SpectralSpace<Real> space;
  detail::TimeStepper<Real> stepper;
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
  const TransformMethod method = transform_method(config);
  const double layers = settings.layers();
  const int shown = GridInputs::for_diagnostics(settings).count;

  const double transforms =
      size.tables() + size.pseudo_spectral(shown, 0, method) +
      size.pseudo_spectral(GridInputs::for_tendencies(settings).count, detail::GridTerms(settings).count, method);
  const double states = 5 * 2 * size.harmonics() * (3 * layers + 1);  // The last is the driver's copy.
  const double solvers = 4 * (settings.truncation + 2.0) * layers * (layers + 8);
  const double output = writes_output(config) ? 2 * shown * size.grid_points() : 0;
  const double start = size.tables() + 2 * size.pseudo_spectral(8, 0, method) + (8 + 4 * layers) * size.grid_points();
  return sizeof(Real) * (transforms + states + solvers + output) + sizeof(double) * start;
}

template <class Real>
Atmosphere<Real>::Atmosphere(const Context& context, State& state) : impl_(std::make_unique<Impl>(context)) {
  const Impl& parts = *impl_;
  const detail::StoredFields stored(parts.sphere, parts.settings);
  stored.describe_file(state, context.config);
  declare(state, stored.state(""), parts.stepper.state(), 2);
  if (parts.settings.leapfrog) declare(state, stored.state("earlier_"), parts.stepper.earlier_state(), 2);
  declare(state, {stored.ground()}, parts.space.surface_geopotential, 2);
  if (writes_output(context.config)) declare(state, stored.output(), parts.diagnostics.fields(), 0);
}

template <class Real>
Atmosphere<Real>::~Atmosphere() = default;

template <class Real>
void Atmosphere<Real>::initialize(Stream& stream) {
  const Region region("millrace::atmosphere::initial_state");
  const detail::PackedStart start = detail::initial_state(stream, impl_->sphere, impl_->settings);
  upload(stream, impl_->stepper.state(), start.state);
  upload(stream, impl_->space.surface_geopotential, start.surface_geopotential);
  check(stream, {0, 0, impl_->settings.dt});
}

template <class Real>
void Atmosphere<Real>::step(Stream& stream, const Clock& clock) {
  // A blow-up is reported against the last sound state, which a restart does not have yet.
  if (!impl_->watch.has_judged()) check(stream, clock);
  impl_->stepper.step(clock.step == 0);
}

template <class Real>
void Atmosphere<Real>::prepare_output(Stream& /*stream*/) {
  impl_->diagnostics.fill_fields(impl_->stepper.state());
}

template <class Real>
void Atmosphere<Real>::check(Stream& /*stream*/, const Clock& clock) {
  impl_->watch.judge(impl_->diagnostics.extremes(impl_->stepper.state()), clock);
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
