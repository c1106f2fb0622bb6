#include "physics/atmosphere/schemes/scheme_suite.hpp"

#include <algorithm>
#include <cmath>

#include "physics/atmosphere/schemes/boundary_layer.hpp"
#include "physics/atmosphere/schemes/condensation.hpp"
#include "physics/atmosphere/schemes/convection.hpp"
#include "physics/atmosphere/schemes/diffusion.hpp"
#include "physics/atmosphere/schemes/geometry.hpp"
#include "physics/atmosphere/schemes/land.hpp"
#include "physics/atmosphere/schemes/nudging.hpp"
#include "physics/atmosphere/schemes/ocean.hpp"
#include "physics/atmosphere/schemes/radiation.hpp"

namespace millrace::atmosphere::detail {

/// Makes every column a sea, with its fields and inputs.
template <class Real>
struct SurfaceState {
  SurfaceHandles from;
  Real sea_albedo;
  Real roughness[3];
  Real fixed_co2;

  KOKKOS_FUNCTION void operator()(PhysicsColumn<Real>& column) const {
    using enum ColumnValue;
    const Pack<Real> zero{};
    if (from.temperature.index != absent) column(surface_temperature) = column.value(from.temperature);
    column(soil_water) = from.soil_water.index != absent ? column.value(from.soil_water) : zero;
    column(land) = zero;
    if (from.land.index != absent) column(land) = column.value(from.land) > Real(0.5) ? zero + 1 : zero;
    column(co2) = from.co2.index != absent ? column.value(from.co2) : zero + fixed_co2;
    column(ocean_heating) = from.ocean_heating.index != absent ? column.value(from.ocean_heating) : zero;
    column(albedo) = zero + sea_albedo;
    column(roughness_momentum) = zero + roughness[0];
    column(roughness_heat) = zero + roughness[1];
    column(roughness_moisture) = zero + roughness[2];
    column(wetness) = zero + 1;
    // Without radiation, these stay.
    for (const int edge : {0, column.layers()}) {
      column(LayerValue::longwave_up, edge) = column(LayerValue::longwave_down, edge) = zero;
      column(LayerValue::sunlight_down, edge) = zero;
    }
  }
};

template <class Real>
struct ChangeSurface {
  SubstituteDiffusion<Real> diffusion;
  SurfaceHandles to;

  KOKKOS_FUNCTION void operator()(PhysicsColumn<Real>& column) const {
    diffusion(column);
    if (to.temperature.index != absent) column.increment(to.temperature) += column(ColumnValue::surface_dtemperature);
    if (to.soil_water.index != absent) column.increment(to.soil_water) += column(ColumnValue::dsoil_water);
  }
};

namespace {

template <class Real>
ColumnGeometry<Real> geometry_of(ForcingSetup& setup, VerticalGrid grid) {
  grid.hybrid = true;
  const LevelPressures& edges = grid.edges;
  std::vector<typename ColumnGeometry<Real>::Layer> layers;
  for (int k = 0; k < grid.layers(); ++k) {
    const LayerShape<double> shape = grid.shape(k);
    layers.push_back({Real(edges.fixed[k]), Real(edges.share[k]), Real(edges.fixed[k + 1] - edges.fixed[k]),
                      Real(edges.share[k + 1] - edges.share[k]), Real(shape.log_ratio), Real(shape.alpha),
                      Real(std::exp(-shape.alpha))});
  }
  return {setup.table(layers), edges.follow_ground()};
}

}  // namespace

template <class Real>
SchemeSuite<Real>::SchemeSuite(ForcingSetup& setup, const ForcingDeclarations& declared, const Settings& settings,
                               const SurfaceHandles& surface, const ForcingKinds<Real>& kinds)
    : setup_(setup), settings_(settings), kinds_(kinds) {
  const auto replaces = [](const auto& scheme) { return scheme.replaces.has_value(); };
  if (!settings.has_physics() && std::ranges::any_of(kinds.schemes, replaces))
    setup.config().reject("forcing.kind", "this program replaces a scheme of forcing.kind=frierson, and needs that");

  add("millrace::atmosphere::geometry", geometry_of<Real>(setup, settings.levels));
  if (settings.has_physics()) add_above_surface(surface);
  add_nudging();
  add_users(std::nullopt);
  if (settings.has_physics()) add_at_surface(surface);

  const Planet& planet = settings.planet;
  frame_.constants = {Real(planet.gravity), Real(planet.gas_constant),    Real(planet.vapour_gas_constant),
                      Real(planet.kappa),   Real(planet.heat_capacity()), Real(settings.dt),
                      Real(settings.dt)};
  frame_.layers = settings.layers();
  frame_.surface_fields = column_value_count + layer_value_count * (frame_.layers + 1);
  frame_.inputs = frame_.surface_fields + 2 * static_cast<int>(declared.surface.size());
  frame_.diagnostics = frame_.inputs + declared.input_layers;
  frame_.places = frame_.diagnostics + declared.diagnostic_layers;
}

template <class Real>
PhysicsFrame<Real> SchemeSuite<Real>::frame(double interval, const PhysicsMoment<Real>* moment) const {
  PhysicsFrame<Real> frame = frame_;
  frame.constants.interval = static_cast<Real>(interval);
  frame.constants.step = static_cast<Real>(settings_.dt);
  frame.moment = moment;
  return frame;
}

template <class Real>
template <class Scheme>
void SchemeSuite<Real>::add(const char* label, const Scheme& scheme, std::optional<PhysicsScheme> role) {
  entries_.push_back({role, std::make_unique<SchemePartOf<Real, Scheme>>(label, scheme)});
  if constexpr (requires { Scheme::operations_in_a_layer; })
    operations_ += Scheme::operations_in_a_layer * settings_.layers();
}

template <class Real>
bool SchemeSuite<Real>::add_users(std::optional<PhysicsScheme> role) {
  const std::size_t before = entries_.size();
  for (const auto& scheme : kinds_.schemes) {
    if (scheme.replaces == role) entries_.push_back({role, scheme.make(setup_)});
  }
  return entries_.size() > before;
}

template <class Real>
template <class Scheme>
void SchemeSuite<Real>::add_or_replace(PhysicsScheme role, const char* label, const Scheme& scheme, bool applies) {
  if (settings_.physics.uses(role) && !add_users(role) && applies) add(label, scheme, role);
}

template <class Real>
void SchemeSuite<Real>::add_above_surface(const SurfaceHandles& surface) {
  const PhysicsSettings& keys = settings_.physics;
  add("millrace::atmosphere::surface_state",
      SurfaceState<Real>{surface,
                         Real(keys.albedo),
                         {Real(keys.roughness_momentum), Real(keys.roughness_heat), Real(keys.roughness_moisture)},
                         Real(keys.co2)});
  if (keys.has_land()) {
    add("millrace::atmosphere::land_cover",
        LandCover<Real>{Real(keys.land.albedo), Real(keys.land.roughness), Real(keys.land.bucket)});
  }
  add_or_replace(PhysicsScheme::convection, "millrace::atmosphere::convection",
                 Convection<Real>{Real(keys.convection_time), Real(keys.convection_humidity)});
  add_or_replace(PhysicsScheme::condensation, "millrace::atmosphere::condensation", Condensation<Real>{});
  add_or_replace(PhysicsScheme::radiation, "millrace::atmosphere::radiation", GreyRadiation<Real>(keys));
  add_or_replace(PhysicsScheme::surface_fluxes, "millrace::atmosphere::surface_fluxes",
                 SurfaceFluxes<Real>{{Real(keys.critical_richardson)}, Real(keys.gustiness)});
  add_or_replace(PhysicsScheme::sponge, "millrace::atmosphere::sponge",
                 TopSponge<Real>{Real(keys.sponge_pressure), Real(keys.sponge_time)});
}

template <class Real>
void SchemeSuite<Real>::add_nudging() {
  const NudgingSettings& keys = settings_.nudging;
  const auto nudge = [&](const char* name, LayerValue field, InputKind kind) {
    if (keys.target.path.empty() || std::ranges::count(keys.variables, name) == 0) return;
    add("millrace::atmosphere::nudging", Nudging<Real>{field, setup_.input({keys.target, kind}), Real(keys.time)});
  };
  nudge("u", LayerValue::u, InputKind::u);
  nudge("v", LayerValue::v, InputKind::v);
  nudge("temperature", LayerValue::temperature, InputKind::temperature);
  nudge(humidity_name, LayerValue::humidity, InputKind::humidity);
}

template <class Real>
void SchemeSuite<Real>::add_at_surface(const SurfaceHandles& surface) {
  const PhysicsSettings& keys = settings_.physics;
  add_or_replace(
      PhysicsScheme::boundary_layer, "millrace::atmosphere::boundary_layer",
      BoundaryLayer<Real>{
          {Real(keys.critical_richardson)}, Real(keys.boundary_layer_richardson), Real(keys.inner_fraction)});
  add("millrace::atmosphere::eliminate_diffusion", EliminateDiffusion<Real>{});
  add_or_replace(PhysicsScheme::ocean, "millrace::atmosphere::ocean",
                 OceanSlab<Real>{Real(OceanSlab<Real>::heat_capacity_per_depth * keys.ocean_depth)},
                 keys.sea_temperature.path.empty());
  add_or_replace(PhysicsScheme::land, "millrace::atmosphere::land",
                 LandBudgets<Real>{Real(keys.land.heat_capacity), Real(keys.land.bucket)}, keys.has_land());
  add("millrace::atmosphere::substitute_diffusion", ChangeSurface<Real>{{}, surface});
}

template class SchemeSuite<float>;
template class SchemeSuite<double>;

}  // namespace millrace::atmosphere::detail
