#include "physics/atmosphere/detail/explicit_terms.hpp"

#include <utility>

#include "physics/atmosphere/detail/forced_columns.hpp"
#include "physics/atmosphere/detail/held_suarez.hpp"
#include "physics/atmosphere/detail/layered_part.hpp"
#include "physics/atmosphere/detail/primitive_columns.hpp"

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

template <class Real>
struct HeldSuarezInRange {
  HeldSuarez<Real> forcing;
  LayerRange range;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(ColumnPack<Real>& column) const { forcing(column, range); }
};

/// Two parts in one kernel, which saves a GPU a launch and a pass through memory.
template <class Real>
struct HeldSuarezColumns {
  PrimitiveColumns<Real> dynamics;
  HeldSuarez<Real> forcing;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Columns<Real>& at, const ColumnContext<Real>& context,
                                              LayerRange range) const {
    dynamics(at, context, range);
    ForcedColumns<Real, HeldSuarezInRange<Real>>{{forcing, range}}(at, context);
  }
};

namespace {

template <class Real>
std::vector<ColumnLayer<Real>> column_layers(const Settings& settings) {
  const SigmaLayers sigma(settings.sigma_interfaces);
  std::vector<ColumnLayer<Real>> layers(sigma.count());
  for (int k = 0; k < sigma.count(); ++k) {
    layers[k] = {static_cast<Real>(sigma.centre(k)), static_cast<Real>(sigma.thickness(k)),
                 static_cast<Real>(settings.reference[k])};
  }
  return layers;
}

template <class Real>
std::unique_ptr<ColumnPart<Real>> dynamics(const Settings& settings, ForcingSetup& setup) {
  const Planet& planet = settings.planet;
  const auto twice_rotation_rate = static_cast<Real>(2 * planet.rotation_rate);
  if (settings.shallow_water) {
    using Body = ShallowWaterColumns<Real>;
    return std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::shallow_water_columns",
                                                      Body{twice_rotation_rate}, Body::operations);
  }
  using Unforced = PrimitiveColumns<Real>;
  const char* label = "millrace::atmosphere::primitive_columns";
  const Unforced unforced{
      setup.table(Unforced::layer_table(SigmaLayers(settings.sigma_interfaces), settings.reference)),
      twice_rotation_rate, static_cast<Real>(planet.gas_constant), static_cast<Real>(planet.kappa)};
  const double operations = Unforced::operations_in_a_layer * settings.layers();
  if (settings.forcing == ForcingKind::none)
    return std::make_unique<LayeredPart<Real, Unforced>>(label, unforced, operations);
  return std::make_unique<LayeredPart<Real, HeldSuarezColumns<Real>>>(
      label, HeldSuarezColumns<Real>{unforced, HeldSuarez<Real>(setup)},
      operations + HeldSuarez<Real>::operations_in_a_layer * settings.layers());
}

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
          .now = {}};
}

}  // namespace

template <class Real>
ExplicitTerms<Real>::ExplicitTerms(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings,
                                   const Config& config)
    : stream_(stream),
      space_(space),
      layers_(to_device(stream, "millrace::atmosphere::layers", column_layers<Real>(settings))),
      sequence_(context_of<Real>(space.tables.sphere, settings, layers_.data())),
      transform_(stream, space.tables, input_order().count, order().count, space.method) {
  ForcingSetup setup(stream, config, settings, tables_);
  add(dynamics<Real>(settings, setup));
}

template <class Real>
void ExplicitTerms<Real>::add(std::unique_ptr<ColumnPart<Real>> part) {
  sequence_.operations += part->operations;
  sequence_.parts.push_back(std::move(part));
}

template <class Real>
void ExplicitTerms<Real>::evaluate(const SpectralFields<Real>& state, const Evaluation<Real>& evaluation) {
  space_.fill_stack(stream_, state, input_order(), transform_.inputs());
  sequence_.context.now = evaluation;
  transform_.run(sequence_, sequence_.operations);
}

template class ExplicitTerms<float>;
template class ExplicitTerms<double>;

}  // namespace millrace::atmosphere::detail
