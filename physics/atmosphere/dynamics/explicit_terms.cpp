#include "physics/atmosphere/dynamics/explicit_terms.hpp"

#include "physics/atmosphere/dynamics/general_columns.hpp"
#include "physics/atmosphere/dynamics/primitive_sweep.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
struct ShallowWaterColumns {
  static constexpr double operations = 14;

  Real twice_rotation_rate;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at, const ColumnContext<Real>& context) const {
    const GridInputs& in = context.in;
    const GridTerms& out = context.out;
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

template <class Real>
ColumnContext<Real> context_of(const Sphere& sphere, const Settings& settings, const ColumnLayer<Real>* layers) {
  return {.in = GridInputs::for_tendencies(settings),
          .out = GridTerms(settings),
          .layers = layers,
          .rows = static_cast<int>(sphere.rows().size()),
          .longitudes = sphere.longitude_count(),
          .first_longitude = sphere.first_longitude(),
          .longitude_step = static_cast<Real>(sphere.grid().longitude(1)),
          .heat_capacity = static_cast<Real>(settings.planet.heat_capacity()),
          .spectral_tracers = settings.spectral_tracers(),
          .follow_ground = settings.levels.edges.follow_ground(),
          .now = {}};
}

}  // namespace

template <class Real>
ExplicitTerms<Real>::ExplicitTerms(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings)
    : stream_(stream),
      space_(space),
      layers_(to_device(stream, "millrace::atmosphere::layers", column_layers<Real>(settings))),
      sequence_(context_of<Real>(space.tables.sphere, settings, layers_.data())),
      transform_(stream, space.tables, input_order().count, order().count, space.method) {
  const Planet& planet = settings.planet;
  const auto twice_rotation_rate = static_cast<Real>(2 * planet.rotation_rate);
  if (settings.shallow_water) {
    using Body = ShallowWaterColumns<Real>;
    add(std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::shallow_water_columns",
                                                   Body{twice_rotation_rate}, Body::operations));
    return;
  }
  if (const bool buoyant = settings.moisture == MoistureKind::virtual_temperature; buoyant || settings.levels.hybrid) {
    using Body = GeneralColumns<Real>;
    const Body body{twice_rotation_rate,
                    static_cast<Real>(planet.gas_constant),
                    static_cast<Real>(planet.kappa),
                    buoyant ? settings.humidity() : absent,
                    static_cast<Real>(planet.vapour_gas_constant / planet.gas_constant - 1),
                    static_cast<Real>(planet.vapour_heat_capacity / planet.heat_capacity() - 1)};
    add(std::make_unique<ColumnPartOf<Real, Body>>(Body::label, body, Body::operations_in_a_layer * settings.layers()));
    return;
  }
  using Body = PrimitiveColumns<Real>;
  primitive_layers_ = to_device(stream, "millrace::atmosphere::primitive_layers",
                                Body::layer_table(SigmaLayers(settings.sigma_interfaces), settings.reference));
  primitive_ = {primitive_layers_.data(), twice_rotation_rate, static_cast<Real>(planet.gas_constant),
                static_cast<Real>(planet.kappa)};
  add(std::make_unique<PrimitivePart<Real, Unforced>>(primitive_, Unforced{}, settings.layers()));
}

template <class Real>
void ExplicitTerms<Real>::evaluate(const SpectralFields<Real>& state, const Evaluation<Real>& evaluation) {
  space_.fill_stack(stream_, state, input_order(), transform_.inputs());
  sequence_.context.now = evaluation;
  double operations = 0;
  for (const auto& part : sequence_.parts) operations += part->operations;
  transform_.run(sequence_, operations);
}

template class ExplicitTerms<float>;
template class ExplicitTerms<double>;

}  // namespace millrace::atmosphere::detail
