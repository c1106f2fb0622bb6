#include "physics/atmosphere/transport/grid_transport.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "physics/atmosphere/transport/mass_fixer.hpp"

namespace millrace::atmosphere::detail {

template <class Real>
struct MixStates {
  const Real* state;
  Real* mean;
  bool begins;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { mean[i] = begins ? state[i] : (mean[i] + state[i]) / 2; }
};

/// Stores the winds, the air that sinks through each edge as the dynamics have it, and the air's mass after the step.
template <class Real>
struct StoreFlow {
  using P = Pack<Real>;

  ColumnContext<Real> context;
  GridFields<Real> circles;
  GridFields<Real> bands;
  int polar_halo;
  Real* sinking;
  Real* final_air;
  Real step;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    const GridInputs& in = context.in;
    const P air = internal::exp_lanes(at.input(in.log_pressure));
    const P east = at.input(in.pressure_gradient) * air / at.cos_squared;
    const P north = at.input(in.pressure_gradient + 1) * air / at.cos_squared;
    const auto outflow = [&](int k) {
      const HybridPressure<Real> span = context.layers[k].span;
      return span.under(air) * at.input(in.divergence + k) +
             span.share * (at.input(in.u + k) * east + at.input(in.v + k) * north);
    };
    P whole{};
    for (int k = 0; k < in.layers; ++k) whole += outflow(k);
    Columns<Real> in_band = at;
    in_band.pair += polar_halo;
    P through{};
    for (int k = 0; k < in.layers; ++k) {
      through += outflow(k);
      circles.store(at, k, at.input(in.u + k));
      bands.store(in_band, k, at.input(in.v + k));
      context.grid(sinking).store(at, k, step * (context.layers[k].lower.share * whole - through));
    }
    context.grid(sinking).store(at, in.layers, air);
    context.grid(final_air).store(at, 0, internal::exp_lanes(at.input(in.count - 1)));
  }
};

/// Cuts off what sinks have taken below a tracer's floor, which the fixer makes up for.
template <class Real>
struct CopyToCircles {
  SweepArrays<Real> arrays;
  const Real* floors;
  Real* tracers;

  KOKKOS_FUNCTION void operator()(int line, int way, int ways) const {
    const int place = line / arrays.rows;
    const Real floor = floors[place / arrays.layers];
    Real* own = tracers + std::int64_t{line} * arrays.longitudes;
    Real* circle = arrays.on_circle(arrays.layers + place, line % arrays.rows) + arrays.first_longitude;
    for (int i = way; i < arrays.longitudes; i += ways) circle[i] = own[i] = at_least(own[i], floor);
  }
};

template <class Real>
struct FillMargins {
  SweepArrays<Real> arrays;

  KOKKOS_FUNCTION void operator()(std::int64_t line) const {
    Real* circle = arrays.on_circle(static_cast<int>(line / arrays.rows), static_cast<int>(line % arrays.rows));
    for (int i = 0; i < circle_margin; ++i) {
      circle[-1 - i] = circle[arrays.circle - 1 - i];
      circle[arrays.circle + i] = circle[i];
    }
  }
};

/// A processor's thread takes a whole line, and a GPU's one point of it.
template <class Sweep>
struct SweepLines {
  Sweep sweep;

  KOKKOS_FUNCTION void operator()(int line, int way) const {
    sweep(line, on_gpu ? way : 0, on_gpu ? sweep.arrays.longitudes : 1);
  }
};

namespace {

template <class Real>
std::vector<typename VerticalSweep<Real>::Weights> parabola_weights(const SigmaLayers& sigma) {
  const auto size = [&](int k) { return sigma.thickness(std::clamp(k, 0, sigma.count() - 1)); };
  std::vector<typename VerticalSweep<Real>::Weights> table;
  for (int k = 0; k < sigma.count(); ++k) {
    const double above = size(k - 1), own = size(k), below = size(k + 1), beyond = size(k + 2);
    const double three = above + own + below;
    const double upper = (above + own) / (2 * own + below) / (three + beyond);
    const double lower = (below + beyond) / (own + 2 * below) / (three + beyond);
    table.push_back(
        {Real(own / three * (own + 2 * below) / (above + own)), Real(own / three * (2 * above + own) / (own + below)),
         Real(own / (own + below) * (1 + 2 * below * (upper - lower))), Real(below * lower), Real(own * upper)});
  }
  return table;
}

constexpr double sweep_operations = 42;  // for each value, besides the comparisons

/// A sweep reads and writes each value; the flow is shared among the tracers.
template <class Real>
Work sweep_work(double operations_of_one, std::size_t values) {
  const auto count = static_cast<double>(values);
  return Work::flops<Real>(operations_of_one * count, 2 * count * sizeof(Real));
}

/// Those within two rows of that horizontal rank's, ascending.
std::vector<int> latitudes_with_halos(const internal::SphereLayout& layout, int rank) {
  const std::int64_t first = layout.pair_parts.begin(rank);
  const std::int64_t count = layout.pair_parts.size(rank);
  std::vector<int> latitudes;
  for (int j = 0; j < layout.grid.latitudes() && count > 0; ++j) {
    const int pair = std::min(j, layout.grid.latitudes() - 1 - j);
    if (pair >= first - 2 && pair < first + count + 2) latitudes.push_back(j);
  }
  return latitudes;
}

int slot_of(const std::vector<int>& latitudes, int latitude) {
  return static_cast<int>(std::ranges::lower_bound(latitudes, latitude) - latitudes.begin());
}

internal::BlockPlan halo_plan(const internal::SphereLayout& layout, const internal::StridedArray& bands) {
  const int self = layout.horizontal().rank();
  const std::vector<int> own = latitudes_with_halos(layout, self);
  internal::BlockPlan plan;
  for (int rank = 0; rank < layout.horizontal().size(); ++rank) {
    for (const int j : latitudes_with_halos(layout, rank)) {
      const int owner = layout.pair_parts.owner(std::min(j, layout.grid.latitudes() - 1 - j));
      if (owner == self && rank != self) plan.sends.push_back({rank, bands.slice(1, slot_of(own, j), 1)});
      if (owner != self && rank == self) plan.receives.push_back({owner, bands.slice(1, slot_of(own, j), 1)});
    }
  }
  return plan;
}

internal::BlockPlan circle_plan(const internal::SphereLayout& layout, const internal::StridedArray& circles) {
  const auto part_of = [&](int rank) {
    return circles.slice(2, circle_margin + layout.longitude_parts.begin(rank), layout.longitude_parts.size(rank));
  };
  internal::BlockPlan plan;
  for (int rank = 0; rank < layout.vertical().size(); ++rank) {
    if (rank == layout.vertical().rank()) continue;
    plan.sends.push_back({rank, part_of(layout.vertical().rank())});
    plan.receives.push_back({rank, part_of(rank)});
  }
  return plan;
}

}  // namespace

template <class Real>
GridTransport<Real>::GridTransport(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings,
                                   const ColumnContext<Real>& context, DeviceView<Real***> tracers)
    : stream_(stream),
      space_(space),
      settings_(settings),
      context_(context),
      count_(settings.monotone_tracers()),
      points_(std::int64_t{context.rows} * context.longitudes),
      tracers_(std::move(tracers)),
      moved_(
          zeros<Real***>("millrace::atmosphere::moved_tracers", tracers_.extent(0), context.rows, context.longitudes)),
      sinking_(
          zeros<Real***>("millrace::atmosphere::sinking", settings.layers() + 1, context.rows, context.longitudes)),
      mean_state_(zeros<Real***>("millrace::atmosphere::mean_state", space.harmonics(), 2, space.order.padded_count)),
      weights_(to_device(stream, "millrace::atmosphere::parabola_weights",
                         parabola_weights<Real>(SigmaLayers(settings.sigma_interfaces)))),
      ledgers_(zeros<double**>("millrace::atmosphere::tracer_ledgers", count_, ledger::count)),
      means_(stream, space.tables.sphere, 1 + tracer_map::count * count_),
      synthesis_(stream, space.tables, GridInputs::for_transport(settings).count, 0, space.method) {
  context_.in = GridInputs::for_transport(settings);
  std::vector<Real> floors;
  for (int i = settings.spectral_tracers(); i < std::ssize(settings.tracers); ++i)
    floors.push_back(settings.tracers[i].non_negative ? 0 : -std::numeric_limits<Real>::infinity());
  floors_ = to_device(stream, "millrace::atmosphere::tracer_floors", floors);
  plan_rows();
}

template <class Real>
std::vector<TransportRow<Real>> GridTransport<Real>::row_table() const {
  const internal::SphereLayout& layout = space_.tables.sphere.layout();
  const GaussianGrid& grid = layout.grid;
  const std::vector<int> latitudes = latitudes_with_halos(layout, layout.horizontal().rank());
  const std::vector<double>& sizes = grid.weights();
  std::vector<double> edges{-1};
  for (const double size : sizes) edges.push_back(std::min(edges.back() + size, 1.0));
  edges.back() = 1;

  std::vector<TransportRow<Real>> rows;
  for (const int j : layout.rows) {
    const auto near = [&](int offset) { return std::clamp(j + offset, 0, grid.latitudes() - 1); };
    TransportRow<Real>& row = rows.emplace_back();
    for (int n = 0; n < 5; ++n) row.slots[n] = slot_of(latitudes, near(n - 2));
    for (int n = 0; n < 3; ++n) row.sizes[n] = static_cast<Real>(sizes[near(n - 1)]);
    for (int n = 0; n < 2; ++n) row.open[n] = near(2 * n - 1) == j ? 0 : 1;
    const double cosine = std::sqrt(1 - grid.sin_latitudes()[j] * grid.sin_latitudes()[j]);
    row.zonal_factor = static_cast<Real>(settings_.dt * (std::asin(edges[j + 1]) - std::asin(edges[j])) /
                                         (settings_.planet.radius * cosine * sizes[j] * grid.longitude(1)));
  }
  return rows;
}

template <class Real>
void GridTransport<Real>::follow_step() {
  const std::vector<TransportRow<Real>> rows = row_table();
  if (rows.empty()) return;
  stream_.copy_bytes(rows_.data(), rows.data(), rows.size() * sizeof(rows.front()));
  stream_.fence();
}

template <class Real>
void GridTransport<Real>::plan_rows() {
  const internal::SphereLayout& layout = space_.tables.sphere.layout();
  const GaussianGrid& grid = layout.grid;
  const std::vector<int> latitudes = latitudes_with_halos(layout, layout.horizontal().rank());
  const std::vector<TransportRow<Real>> rows = row_table();
  rows_ = to_device(stream_, "millrace::atmosphere::transport_rows", rows);
  polar_halo_ = rows.empty() ? 0 : rows.front().slots[2];

  const int fields = (1 + count_) * settings_.layers();
  circles_ =
      zeros<Real***>("millrace::atmosphere::circles", fields, rows.size(), grid.longitudes() + 2 * circle_margin);
  bands_ = zeros<Real***>("millrace::atmosphere::bands", fields, latitudes.size(), context_.longitudes);
  arrays_ = {circles_.data(),    bands_.data(),        rows_.data(),      settings_.layers(),
             context_.rows,      bands_.extent_int(1), grid.longitudes(), context_.first_longitude,
             context_.longitudes};
  if (layout.vertical().size() > 1) {
    circle_parts_.emplace(layout.vertical(), circle_plan(layout, internal::strided_array<Real>(circles_)),
                          "the tracers' circles of latitude");
  }
  if (layout.horizontal().size() > 1)
    halos_.emplace(layout.horizontal(), halo_plan(layout, internal::strided_array<Real>(bands_)), "the tracers' halos");
}

template <class Real>
void GridTransport<Real>::offer(Evaluation<Real>& evaluation) const {
  evaluation.monotone = tracers_.data();
  evaluation.monotone_inputs = means_.maps().data() + tracer_map::place(tracer_map::input, 0, count_) * points_;
}

template <class Real>
void GridTransport<Real>::begin(const SpectralFields<Real>& state) {
  parallel_for("millrace::atmosphere::mix_states", stream_, static_cast<std::int64_t>(state.size()),
               MixStates<Real>{state.data(), mean_state_.data(), true});
}

template <class Real>
void GridTransport<Real>::find_flow(const SpectralFields<Real>& mean, const SpectralFields<Real>& state) {
  space_.fill_stack(stream_, mean, context_.in, synthesis_.inputs());
  space_.copy_to_stack(stream_, state, space_.order.log_pressure, 1, synthesis_.inputs(), context_.in.count - 1);
  synthesis_.apply("millrace::atmosphere::store_flow",
                   StoreFlow<Real>{context_,
                                   {circles_.data() + circle_margin + context_.first_longitude, context_.rows,
                                    circles_.extent_int(2)},
                                   {bands_.data(), arrays_.slots, context_.longitudes},
                                   polar_halo_,
                                   sinking_.data(),
                                   means_.maps().data(),
                                   static_cast<Real>(settings_.dt)});
}

template <class Real>
template <class Sweep>
void GridTransport<Real>::along_rows(const char* label, const Sweep& sweep) {
  constexpr bool moves = !std::is_same_v<Sweep, CopyToCircles<Real>>;
  const Region region(label, stream_, sweep_work<Real>(moves ? sweep_operations : 0, tracers_.size()));
  parallel_for(label, stream_, tracers_.extent_int(0) * context_.rows, on_gpu ? context_.longitudes : 1,
               SweepLines<Sweep>{sweep});
}

template <class Real>
void GridTransport<Real>::exchange(std::optional<internal::BlockExchange>& blocks) {
  if (!blocks) return;
  const Region region("millrace::atmosphere::tracer_halos", stream_, Work::communication());
  blocks->start(stream_);
  blocks->finish(stream_);
}

template <class Real>
void GridTransport<Real>::finish(const SpectralFields<Real>& state) {
  const Region region("millrace::atmosphere::transport", stream_);
  parallel_for("millrace::atmosphere::mix_states", stream_, static_cast<std::int64_t>(state.size()),
               MixStates<Real>{state.data(), mean_state_.data(), false});
  find_flow(mean_state_, state);
  along_rows("millrace::atmosphere::copy_to_circles", CopyToCircles<Real>{arrays_, floors_.data(), tracers_.data()});
  exchange(circle_parts_);
  parallel_for("millrace::atmosphere::fill_margins", stream_, std::int64_t{circles_.extent_int(0)} * context_.rows,
               FillMargins<Real>{arrays_});
  along_rows("millrace::atmosphere::zonal_sweep", ZonalSweep<Real>{arrays_});
  exchange(halos_);
  along_rows("millrace::atmosphere::meridional_sweep",
             MeridionalSweep<Real>{arrays_, static_cast<Real>(settings_.dt / settings_.planet.radius), moved_.data()});
  {
    const char* label = "millrace::atmosphere::vertical_sweep";
    const Region sweep(label, stream_, sweep_work<Real>(sweep_operations, tracers_.size()));
    const int layers = settings_.layers();
    // Rows come in pairs and longitudes in eights, so the points fill whole Packs.
    parallel_for(label, stream_, count_, static_cast<int>(points_ / pack_width<Real>),
                 VerticalSweep<Real>{context_.layers, weights_.data(), sinking_.data(),
                                     sinking_.data() + layers * points_, moved_.data(), layers, points_});
  }
  settle(moved_.data(), false);
}

template <class Real>
void GridTransport<Real>::adopt(const SpectralFields<Real>& state) {
  find_flow(state, state);
  settle(tracers_.data(), true);
}

template <class Real>
void GridTransport<Real>::settle(const Real* moved, bool adopts) {
  const char* label = "millrace::atmosphere::tracer_fixer";
  const Region region(label, stream_);
  const TracerMasses<Real> masses{context_.layers, tracers_.data(),    moved,  means_.maps().data(), ledgers_.data(),
                                  count_,          settings_.layers(), points_};
  const auto packs = static_cast<int>(points_ / pack_width<Real>);
  parallel_for(label, stream_, count_,
               FindTypicalValues{ledgers_.data(), settings_.planet.surface_pressure / standard_pressure});
  parallel_for(label, stream_, count_, packs, MeasureMoved<Real>{masses});
  means_.update(1);
  parallel_for(label, stream_, count_, SettleTracerMasses{means_.means(), ledgers_.data(), count_, adopts});
  if (!adopts) parallel_for(label, stream_, tracers_.extent_int(0), packs, RestoreTracerMasses<Real>{masses});
}

template <class Real>
void GridTransport<Real>::declare(CheckpointFields& checkpoint) const {
  for (int i = 0; i < count_; ++i) {
    checkpoint.add_replicated("ledger_of_" + settings_.tracers[settings_.spectral_tracers() + i].name,
                              Kokkos::subview(ledgers_, i, std::pair<int, int>(0, ledger::stored)));
  }
}

template <class Real>
std::vector<GlobalNumber> GridTransport<Real>::numbers() const {
  std::vector<GlobalNumber> all;
  for (int i = 0; i < count_; ++i) {
    const TracerSettings& tracer = settings_.tracers[settings_.spectral_tracers() + i];
    const std::string name = tracer.is_humidity ? "water" : tracer.name;
    const std::string units = tracer.units == "kg kg-1" ? "kg m-2" : tracer.units + " kg m-2";
    const double* own = ledgers_.data() + i * ledger::count;
    const double unit = column_mass_unit(settings_);
    all.push_back({name + "_path", units, name + " in the air, in the global mean", own + ledger::mass, unit});
    all.push_back({name + "_fixer", units, name + " that the fixer has added", own + ledger::added, unit});
  }
  return all;
}

template class GridTransport<float>;
template class GridTransport<double>;

}  // namespace millrace::atmosphere::detail
