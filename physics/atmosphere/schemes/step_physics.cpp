#include "physics/atmosphere/schemes/step_physics.hpp"

#include <array>
#include <cmath>

#include "physics/atmosphere/schemes/sunlight.hpp"

namespace millrace::atmosphere::detail {

/// Passes the moment as an argument, since a copy from the host would read it only later.
template <class Real>
struct SetMoment {
  PhysicsMoment<Real> moment;
  PhysicsMoment<Real>* target;

  KOKKOS_FUNCTION void operator()(std::int64_t /*only*/) const { *target = moment; }
};

template <class Real>
struct ImposeSeaTemperature {
  const Real* given;
  const Real* land;
  Real* now;
  Real* earlier;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (land != nullptr && land[i] > Real(0.5)) return;
    now[i] = given[i];
    if (earlier != nullptr) earlier[i] = given[i];
  }
};

struct AddFluxTotals {
  const double* means;
  double step;
  double* totals;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { totals[i] += step * means[i]; }
};

/// A processor takes a Pack through all schemes while it is in cache. A GPU takes a block through one after the other.
template <class Real>
class PhysicsKernel final : public internal::ColumnKernel<Real> {
 public:
  PhysicsKernel(const SchemeSuite<Real>& suite, const PhysicsCoupling<Real>& coupling, PackStore<Real> workspace)
      : suite_(suite), coupling_(coupling), workspace_(workspace) {}

  void compute(const Columns<Real>& at) const override {
    const PhysicsColumn<Real> column(coupling_.frame, workspace_.at(at.pair), workspace_.packs);
    coupling_.load(at, column);
    for (const auto& entry : suite_.entries()) entry.part->compute(column);
    coupling_.store(at, column);
  }

  void launch(Stream& stream, const ColumnBlock<Real>& block) const override {
    if constexpr (on_gpu) {
      using Load = CoupleColumns<Real, true>;
      using Store = CoupleColumns<Real, false>;
      const std::int64_t packs = block.packs();
      internal::ColumnKernelOf<Real, Load>("millrace::atmosphere::load_columns", {coupling_, workspace_})
          .launch(stream, block);
      for (const auto& entry : suite_.entries())
        entry.part->launch(stream, coupling_.frame, workspace_, block.pairs.first * packs, block.pairs.count * packs);
      internal::ColumnKernelOf<Real, Store>("millrace::atmosphere::store_columns", {coupling_, workspace_})
          .launch(stream, block);
    } else {
      parallel_for("millrace::atmosphere::physics", stream, block.pairs.count, block.packs(),
                   [&](int pair, int pack) { compute(block.at(pair, pack)); });
    }
  }

 private:
  const SchemeSuite<Real>& suite_;
  PhysicsCoupling<Real> coupling_;
  PackStore<Real> workspace_;
};

namespace {

struct FluxText {
  const char* name;
  const char* units;
  const char* long_name;
  const char* standard_name;
  bool by_default;
};

constexpr const char* water = "kg m-2 s-1";
constexpr const char* heat = "W m-2";
constexpr std::array<FluxText, flux::count> flux_texts{{
    {"convective_precipitation", water, "convective precipitation", "convective_precipitation_flux", true},
    {"sensible_heat", heat, "sensible heat from the surface", "surface_upward_sensible_heat_flux", true},
    {"latent_heat", heat, "latent heat from the surface", "surface_upward_latent_heat_flux", false},
    {"stress_u", "Pa", "eastward stress on the surface", "surface_downward_eastward_stress", false},
    {"stress_v", "Pa", "northward stress on the surface", "surface_downward_northward_stress", false},
    {"incoming_sunlight", heat, "incoming sunlight", "toa_incoming_shortwave_flux", true},
    {"reflected_sunlight", heat, "reflected sunlight", "toa_outgoing_shortwave_flux", true},
    {"outgoing_longwave", heat, "outgoing long-wave radiation", "toa_outgoing_longwave_flux", true},
    {"surface_sunlight", heat, "sunlight that the surface absorbs", "surface_net_downward_shortwave_flux", false},
    {"surface_longwave_down", heat, "long-wave radiation to the surface", "surface_downwelling_longwave_flux_in_air",
     false},
    {"surface_longwave_up", heat, "long-wave radiation from the surface", "surface_upwelling_longwave_flux_in_air",
     false},
    {"precipitation", water, "precipitation", "precipitation_flux", true},
    {"evaporation", water, "evaporation", "water_evapotranspiration_flux", true},
    {"top_net_radiation", heat, "net radiation in at the top", "net_downward_radiative_flux_at_top_of_atmosphere_model",
     true},
    {"surface_net_heat", heat, "net heat into the surface", "surface_downward_heat_flux_in_air", true},
    {"runoff", water, "runoff", "runoff_flux", true},
}};

}  // namespace

template <class Real>
StepPhysics<Real>::StepPhysics(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings,
                               const Config& config, ForcingDeclarations& declared, const ForcingKinds<Real>& kinds,
                               ExplicitTerms<Real>& terms)
    : stream_(stream),
      space_(space),
      settings_(settings),
      setup_(stream, config, settings, declared),
      context_(terms.context()),
      surface_(declare_surface()),
      suite_(setup_, declared, settings, surface_, kinds),
      synthesis_(stream, space.tables, GridInputs::for_physics(settings).count, 0, space.method),
      moment_(zeros<PhysicsMoment<Real>*>("millrace::atmosphere::moment", 1)),
      remainders_(zeros<Real***>("millrace::atmosphere::surface_remainders", declared.surface.size(), context_.rows,
                                 context_.longitudes)) {
  context_.in = GridInputs::for_physics(settings);
  std::vector<CoupledInput<Real>> inputs;
  for (const OpenInput& input : declared.inputs) {
    std::vector<HybridPressure<Real>> levels(input.levels.size());
    for (std::size_t k = 0; k < levels.size(); ++k) levels[k] = hybrid_pressure<Real>(input.levels, k);
    inputs.push_back({static_cast<const Real*>(input.values), input.layered ? setup_.table(levels) : nullptr,
                      static_cast<int>(levels.size())});
  }
  inputs_ = to_device(stream, "millrace::atmosphere::coupled_inputs", inputs);

  const std::int64_t packs = std::int64_t{context_.rows} * context_.longitudes / pack_width<Real>;
  const auto allocate = [](DeviceView<Real*>& memory, const char* label, std::int64_t count, int places) {
    memory = zeros<Real*>(label, count * places * pack_width<Real>);
    return PackStore<Real>{memory.data(), count, places};
  };
  const bool spectral = context_.in.tracers != absent;
  workspace_ = allocate(workspace_memory_, "millrace::atmosphere::physics_columns", on_gpu ? packs : context_.rows / 2,
                        suite_.places());
  tendencies_ = allocate(tendency_memory_, "millrace::atmosphere::physics_tendencies", packs,
                         (spectral ? 4 : 3) * settings.layers());
  using Body = AddPhysicsTendencies<Real>;
  terms.add(std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::physics_tendencies",
                                                       Body{tendencies_, spectral ? settings.humidity() : absent},
                                                       tendencies_.places));
  if (!settings.has_physics()) return;
  fluxes_.emplace(stream, space.tables.sphere, flux::count);
  totals_ = zeros<double*>("millrace::atmosphere::flux_totals", flux::count - flux::first_summed);
}

template <class Real>
SurfaceHandles StepPhysics<Real>::declare_surface() {
  SurfaceHandles surface;
  if (!settings_.has_physics()) return surface;
  const PhysicsSettings& keys = settings_.physics;
  const auto open = [&](const InputFile& file, InputKind kind) {
    return file.path.empty() ? InputField{} : setup_.input({file, kind});
  };
  surface.temperature = setup_.surface_field(
      {"surface_temperature", "K", "surface temperature", "surface_temperature"},
      [](double latitude, double /*longitude*/) { return 285 - 40 * (std::pow(std::sin(latitude), 2) - 1.0 / 3); });
  surface.co2 = open(keys.co2_series, InputKind::co2);
  surface.ocean_heating = open(keys.ocean_heating, InputKind::ocean_heating);
  sea_temperature_ = open(keys.sea_temperature, InputKind::sea_temperature);
  if (!keys.has_land()) return surface;
  surface.land = open(keys.land.mask, InputKind::land);
  surface.soil_water =
      setup_.surface_field({"soil_water", "kg m-2", "water in the soil", "mass_content_of_water_in_soil"},
                           [half = keys.land.bucket / 2](double /*latitude*/, double /*longitude*/) { return half; });
  return surface;
}

template <class Real>
void StepPhysics<Real>::tell_time(double time, const ForcingSet<Real>& forcings) {
  const RunDates& dates = settings_.dates;
  const auto sun = sun_position<Real>(settings_.physics, dates.fraction_of_year(time), dates.fraction_of_day(time));
  parallel_for("millrace::atmosphere::set_moment", stream_, 1, SetMoment<Real>{{time, sun}, moment_.data()});
  if (sea_temperature_.index == absent) return;
  // The surface's temperature is the first field.
  parallel_for("millrace::atmosphere::impose_sea_temperature", stream_,
               std::int64_t{context_.rows} * context_.longitudes,
               ImposeSeaTemperature<Real>{static_cast<const Real*>(sea_temperature_.values),
                                          static_cast<const Real*>(surface_.land.values), forcings.surface().now.data(),
                                          forcings.surface().earlier.data()});
}

template <class Real>
void StepPhysics<Real>::run(const SpectralFields<Real>& state, const SpectralFields<Real>& tracers, double interval,
                            const Evaluation<Real>& sinks, const ForcingSet<Real>& forcings) {
  const Region region("millrace::atmosphere::physics", stream_);
  const GridInputs& in = context_.in;
  const int humidity = settings_.humidity();
  space_.fill_stack(stream_, state, in, synthesis_.inputs());
  if (in.tracers != absent)
    space_.copy_to_stack(stream_, tracers, humidity * in.layers, in.layers, synthesis_.inputs(), in.tracers);
  context_.now = sinks;
  const PhysicsCoupling<Real> coupling{
      .frame = suite_.frame(interval, moment_.data()),
      .context = context_,
      .tendencies = tendencies_,
      .inputs = inputs_.data(),
      .input_count = inputs_.extent_int(0),
      .monotone_humidity = humidity >= context_.spectral_tracers ? humidity - context_.spectral_tracers : absent,
      .surface = forcings.surface().now.data(),
      .earlier_surface = forcings.surface().earlier.data(),
      .surface_remainders = remainders_.data(),
      .diagnostics = forcings.diagnostics(),
      .fluxes = fluxes_ ? fluxes_->maps().data() : nullptr};
  constexpr double coupling_in_a_layer = 19;
  synthesis_.run(PhysicsKernel<Real>(suite_, coupling, workspace_),
                 suite_.operations() + coupling_in_a_layer * in.layers);
  if (!fluxes_) return;
  fluxes_->update(flux::first_summed);
  parallel_for("millrace::atmosphere::add_flux_totals", stream_, totals_.extent_int(0),
               AddFluxTotals{fluxes_->means() + flux::first_summed, settings_.dt, totals_.data()});
}

template <class Real>
void StepPhysics<Real>::declare(CheckpointFields& checkpoint) const {
  using Kokkos::ALL;
  for (int field = 0; field < remainders_.extent_int(0); ++field)
    checkpoint.optional().add_grid("surface_remainder_" + std::to_string(field),
                                   Kokkos::subview(remainders_, field, ALL, ALL));
  if (!fluxes_) return;
  checkpoint.add_replicated("flux_totals", totals_);
  for (int map = 0; map < flux::count; ++map)
    checkpoint.add_grid(std::string("flux_") + flux_texts.at(map).name,
                        Kokkos::subview(fluxes_->maps(), map, ALL, ALL));
}

template <class Real>
std::vector<GridVariable<Real>> StepPhysics<Real>::variables() const {
  std::vector<GridVariable<Real>> all;
  const std::size_t points = std::size_t{1} * context_.rows * context_.longitudes;
  const auto copy_of = [&stream = stream_, points](const Real* map) {
    return [&stream, points, map](Real* target) { stream.copy_bytes(target, map, points * sizeof(Real)); };
  };
  const bool has_land = surface_.land.index != absent;
  for (int map = 0; fluxes_ && map < (has_land ? flux::count : flux::runoff); ++map) {
    const FluxText& text = flux_texts.at(map);
    const Real* values = fluxes_->maps().data() + map * points;
    all.push_back({text.name, text.units, text.long_name, text.standard_name, false, text.by_default, copy_of(values),
                   true, values});
  }
  if (has_land) {
    all.push_back({"land_mask", "1", "land", "land_binary_mask", false, true,
                   copy_of(static_cast<const Real*>(surface_.land.values))});
  }
  return all;
}

template <class Real>
std::vector<GlobalNumber> StepPhysics<Real>::numbers() const {
  std::vector<GlobalNumber> all;
  for (int map = flux::first_summed; fluxes_ && map < (surface_.land.index != absent ? flux::count : flux::runoff);
       ++map) {
    const FluxText& text = flux_texts.at(map);
    all.push_back({std::string("accumulated_") + text.name, text.units == water ? "kg m-2" : "J m-2",
                   std::string(text.long_name) + " since the start, in the global mean",
                   totals_.data() + (map - flux::first_summed)});
  }
  return all;
}

template class StepPhysics<float>;
template class StepPhysics<double>;

}  // namespace millrace::atmosphere::detail
