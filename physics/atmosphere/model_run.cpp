#include "physics/atmosphere/detail/model_run.hpp"

namespace millrace::atmosphere::detail {
namespace {

/// The names are part of the checkpoint format.
template <class Real>
void declare_state(CheckpointFields& checkpoint, const std::string& prefix, const SpectralFields<Real>& state,
                   const Settings& settings) {
  const StateOrder order(settings.layers());
  const auto add = [&](const char* name, int first, bool layered) {
    if (layered) {
      checkpoint.add_spectral(prefix + name,
                              Kokkos::subview(state, Kokkos::ALL, Kokkos::ALL, std::pair(first, first + order.layers)));
    } else {
      checkpoint.add_spectral(prefix + name, Kokkos::subview(state, Kokkos::ALL, Kokkos::ALL, first));
    }
  };
  add("spectral_vorticity", order.vorticity, !settings.shallow_water);
  add("spectral_divergence", order.divergence, !settings.shallow_water);
  if (settings.shallow_water) return add("spectral_geopotential_departure", order.scalar, false);
  add("spectral_temperature_departure", order.scalar, true);
  add("spectral_log_surface_pressure", order.log_pressure, false);
}

template <class Real>
void upload(Stream& stream, const SpectralFields<Real>& target, const std::vector<double>& values) {
  const std::vector<Real> rounded(values.begin(), values.end());
  stream.copy_bytes(target.data(), rounded.data(), rounded.size() * sizeof(Real));
  stream.fence();
}

}  // namespace

template <class Real>
ModelRun<Real>::ModelRun(Stream& stream, const Config& config, const Sphere& sphere)
    : stream_(stream),
      config_(config),
      settings_(read_settings(config)),
      space_(stream, sphere, settings_, transform_method(config)),
      stepper_(stream, space_, settings_) {}

template <class Real>
double ModelRun<Real>::memory_needed(const Config& config, const millrace::detail::SphereSize& size) {
  const Settings settings = read_settings(config);
  const double layers = settings.layers();
  const double transforms = size.tables() + size.pseudo_spectral(GridInputs::for_tendencies(settings).count,
                                                                 GridTerms(settings).count, transform_method(config));
  const double states = 5 * 2 * size.harmonics() * (3 * layers + 1);  // The last is the driver's copy.
  const double solvers = 4 * (settings.truncation + 2.0) * layers * (layers + 8);
  return sizeof(Real) * (transforms + states + solvers);
}

template <class Real>
void ModelRun<Real>::declare(CheckpointFields& checkpoint) const {
  declare_state(checkpoint, "", stepper_.state(), settings_);
  if (settings_.leapfrog) declare_state(checkpoint, "earlier_", stepper_.earlier_state(), settings_);
  checkpoint.add_spectral("spectral_surface_geopotential",
                          Kokkos::subview(space_.surface_geopotential, Kokkos::ALL, Kokkos::ALL, 0));
}

template <class Real>
std::vector<GridVariable<Real>> ModelRun<Real>::variables() {
  return {};
}

template <class Real>
Attributes ModelRun<Real>::attributes() const {
  Attributes attributes{{"forcing", config_.text("forcing.kind")}};
  if (!settings_.held_suarez) return attributes;
  for (const std::string name :
       {"p0", "sigma_b", "k_f", "k_a", "k_s", "t_min", "t_max", "delta_t_y", "delta_theta_z"}) {
    attributes.push_back({"hs_" + name, config_.real("forcing." + name)});
  }
  return attributes;
}

template <class Real>
void ModelRun<Real>::initialize(const PackedStart& start) {
  upload(stream_, stepper_.state(), start.state);
  upload(stream_, space_.surface_geopotential, start.surface_geopotential);
}

template <class Real>
void ModelRun<Real>::step(const Clock& clock) {
  stepper_.step(clock.step == 0);
}

template class ModelRun<float>;
template class ModelRun<double>;

}  // namespace millrace::atmosphere::detail
