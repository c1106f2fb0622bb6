#include "physics/atmosphere/detail/explicit_terms.hpp"

#include "physics/atmosphere/detail/primitive_columns.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
struct ShallowWaterColumns {
  GridInputs in;
  GridTerms out;
  Real twice_rotation_rate;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    const Pack<Real> u = at.input(in.u);
    const Pack<Real> v = at.input(in.v);
    const Real secant_squared = 1 / at.cos_squared;
    const Pack<Real> vorticity = (at.input(in.vorticity) + twice_rotation_rate * at.sin_latitude()) * secant_squared;
    const Pack<Real> geopotential = at.input(in.scalar) * secant_squared;
    at.output(out.force_east, -vorticity * v);
    at.output(out.force_north, vorticity * u);
    at.output(out.kinetic_energy, (u * u + v * v) * (secant_squared / 2));
    at.output(out.flux_east, geopotential * u);
    at.output(out.flux_north, geopotential * v);
  }
};

namespace {

/// The result keeps the kernel's tables alive.
template <class Real>
std::function<void(PseudoSpectral<Real>&)> primitive_columns(Stream& stream, const Settings& settings,
                                                             const GridInputs& inputs, const GridTerms& terms) {
  const auto real = [](double value) { return static_cast<Real>(value); };
  const SigmaLayers sigma(settings.sigma_interfaces);
  const Planet& planet = settings.planet;
  const auto layers =
      to_device(stream, "millrace::atmosphere::layers", PrimitiveColumns<Real>::layer_table(sigma, settings.reference));
  PrimitiveColumns<Real> kernel{
      inputs, terms, layers.data(), real(2 * planet.rotation_rate), real(planet.gas_constant), real(planet.kappa), {}};

  DeviceView<typename HeldSuarez<Real>::Layer*> forced_layers;
  if (const auto& forcing = settings.held_suarez) {
    forced_layers = to_device(stream, "millrace::atmosphere::forced_layers",
                              HeldSuarez<Real>::layer_table(sigma, *forcing, planet.kappa));
    kernel.forcing = {forced_layers.data(), real(planet.kappa),       real(forcing->k_a),          real(forcing->t_min),
                      real(forcing->t_max), real(forcing->delta_t_y), real(forcing->delta_theta_z)};
  }
  return [kernel, layers, forced_layers](PseudoSpectral<Real>& transform) {
    transform.apply("millrace::atmosphere::primitive_columns", kernel);
  };
}

}  // namespace

template <class Real>
ExplicitTerms<Real>::ExplicitTerms(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings)
    : stream_(stream),
      space_(space),
      inputs_(GridInputs::for_tendencies(settings)),
      terms_(settings),
      transform_(stream, space.tables, inputs_.count, terms_.count, space.method) {
  if (settings.shallow_water) {
    const ShallowWaterColumns<Real> kernel{inputs_, terms_, static_cast<Real>(2 * settings.planet.rotation_rate)};
    apply_columns_ = [kernel](PseudoSpectral<Real>& transform) {
      transform.apply("millrace::atmosphere::shallow_water_columns", kernel);
    };
  } else {
    apply_columns_ = primitive_columns<Real>(stream, settings, inputs_, terms_);
  }
}

template <class Real>
void ExplicitTerms<Real>::evaluate(const SpectralFields<Real>& state) {
  space_.fill_stack(stream_, state, inputs_, transform_.inputs());
  apply_columns_(transform_);
}

template class ExplicitTerms<float>;
template class ExplicitTerms<double>;

}  // namespace millrace::atmosphere::detail
