#include "physics/atmosphere/model/diagnostics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <limits>
#include <span>

#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/settings/step_and_mesh.hpp"

namespace millrace::atmosphere::detail {

/// Temperature or depth from the scalar.
template <class Real>
struct FullScalar {
  const Real* reference;
  Real unit;
  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> operator()(int k, Pack<Real> departure) const {
    return (reference[k] + departure) * unit;
  }
};

template <class Real>
struct OutputColumns {
  GridInputs in;
  FullScalar<Real> full_scalar;
  internal::GridFields<Real> grid;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    const Real secant = 1 / internal::sqrt_of(at.cos_squared);
    for (int k = 0; k < in.layers; ++k) {
      grid.store(at, in.u + k, at.input(in.u + k) * secant);
      grid.store(at, in.v + k, at.input(in.v + k) * secant);
      grid.store(at, in.scalar + k, full_scalar(k, at.input(in.scalar + k)));
    }
    grid.store(at, in.surface_geopotential, at.input(in.surface_geopotential));
    if (in.log_pressure == absent) return;
    grid.store(at, in.log_pressure, Real(standard_pressure) * internal::exp_pack<Real>(at.input(in.log_pressure)));
  }
};

/// All are maxima: of the squared speed, of minus the scalar, and of minus the log pressure.
enum Quantity { speed_squared, minus_scalar, minus_log_pressure, quantities };

template <class Real>
struct ColumnExtremes {
  GridInputs in;
  FullScalar<Real> full_scalar;
  DeviceView<Real***> extremes;
  Real infinity = std::numeric_limits<Real>::infinity();

  /// A plain maximum would lose a NaN.
  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> worse(Pack<Real> so_far, Pack<Real> value) const {
    const Pack<Real> larger = value > so_far ? value : so_far;
    return value * value < infinity ? larger : infinity;
  }

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    Pack<Real> speed{};
    Pack<Real> scalar = Pack<Real>{} - infinity;
    for (int k = 0; k < in.layers; ++k) {
      const Pack<Real> u = at.input(in.u + k);
      const Pack<Real> v = at.input(in.v + k);
      speed = worse(speed, u * u + v * v);
      scalar = worse(scalar, -full_scalar(k, at.input(in.scalar + k)));
    }
    const Pack<Real> pressure =
        in.log_pressure == absent ? Pack<Real>{} : worse(Pack<Real>{} - infinity, -at.input(in.log_pressure));
    internal::store_pack(&extremes(speed_squared, at.pair, at.point), speed / at.cos_squared);
    internal::store_pack(&extremes(minus_scalar, at.pair, at.point), scalar);
    internal::store_pack(&extremes(minus_log_pressure, at.pair, at.point), pressure);
  }
};

template <class Real>
struct MaximaOverPairs {
  DeviceView<Real***> columns;
  DeviceView<Real**> points;

  KOKKOS_FUNCTION void operator()(int quantity, int point) const {
    Real largest = columns(quantity, 0, point);
    for (int pair = 1; pair < columns.extent_int(1); ++pair) {
      largest = columns(quantity, pair, point) > largest ? columns(quantity, pair, point) : largest;
    }
    points(quantity, point) = largest;
  }
};

template <class Real>
Diagnostics<Real>::Diagnostics(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings)
    : stream_(stream),
      space_(space),
      inputs_(GridInputs::for_diagnostics(settings)),
      transform_(stream, space.tables, inputs_.count, 0, space.method),
      reference_(to_device(stream, "millrace::atmosphere::reference",
                           std::vector<Real>(settings.reference.begin(), settings.reference.end()))),
      scalar_unit_(static_cast<Real>(settings.shallow_water ? 1 / settings.planet.gravity : 1)) {
  const Sphere& sphere = space.tables.sphere;
  const std::size_t rows = sphere.rows().size();
  const int points = rows > 0 ? 2 * sphere.longitude_count() : 0;
  column_extremes_ = zeros<Real***>("millrace::atmosphere::column_extremes", quantities, rows / 2, points);
  point_extremes_ = zeros<Real**>("millrace::atmosphere::point_extremes", quantities, points);
  host_extremes_ =
      PinnedView<Real**>(Kokkos::view_alloc(Kokkos::WithoutInitializing, "millrace::atmosphere::host_extremes"),
                         static_cast<std::size_t>(quantities), points);
}

template <class Real>
void Diagnostics<Real>::fill_fields(const SpectralFields<Real>& state, Real* target) {
  const Sphere& sphere = space_.tables.sphere;
  const char* label = "millrace::atmosphere::output_fields";
  const Region region(label, stream_);
  space_.fill_stack(stream_, state, inputs_, transform_.inputs());
  transform_.apply(label,
                   OutputColumns<Real>{inputs_,
                                       {reference_.data(), scalar_unit_},
                                       {target, static_cast<int>(sphere.rows().size()), sphere.longitude_count()}});
}

template <class Real>
void Diagnostics<Real>::start_extremes(const SpectralFields<Real>& state) {
  const char* label = "millrace::atmosphere::extremes";
  const Region region(label, stream_);
  const int points = point_extremes_.extent_int(1);
  space_.fill_stack(stream_, state, inputs_, transform_.inputs());
  transform_.apply(label, ColumnExtremes<Real>{inputs_, {reference_.data(), scalar_unit_}, column_extremes_});
  parallel_for(label, stream_, quantities, points, MaximaOverPairs<Real>{column_extremes_, point_extremes_});
  deep_copy(stream_, host_extremes_, point_extremes_);
}

template <class Real>
Extremes Diagnostics<Real>::extremes() {
  stream_.fence();
  const int points = point_extremes_.extent_int(1);
  std::array<double, quantities> largest{0, -std::numeric_limits<double>::infinity(),
                                         -std::numeric_limits<double>::infinity()};
  for (int quantity = 0; quantity < quantities; ++quantity) {
    for (int point = 0; point < points; ++point)
      largest[quantity] = std::max<double>(largest[quantity], host_extremes_(quantity, point));
  }
  space_.tables.sphere.layout().mesh.comm().all_reduce(std::span(largest), ReduceOp::max, "the check for a blow-up");
  return {std::sqrt(largest[speed_squared]), -largest[minus_scalar], -largest[minus_log_pressure]};
}

template class Diagnostics<float>;
template class Diagnostics<double>;

template <class Real>
struct MarkFaults {
  const Real* values;
  std::int64_t run_length;
  int fields;
  int* faults;
  Real largest = std::numeric_limits<Real>::max();

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    if (values[i] >= -largest && values[i] <= largest) return;
    Kokkos::atomic_exchange(&faults[i / run_length % fields], 1);
  }
};

template <class Real>
FiniteCheck<Real>::FiniteCheck(Stream& stream, Communicator comm, DeviceView<Real***> values, std::int64_t run_length,
                               std::vector<std::string> names)
    : stream_(stream),
      comm_(std::move(comm)),
      values_(std::move(values)),
      run_length_(run_length),
      names_(std::move(names)),
      faults_(zeros<int*>("millrace::atmosphere::faults", names_.size())),
      host_faults_(Kokkos::view_alloc(Kokkos::WithoutInitializing, "millrace::atmosphere::host_faults"),
                   names_.size()) {}

template <class Real>
const std::string* FiniteCheck<Real>::first_fault() {
  if (names_.empty()) return nullptr;
  parallel_for("millrace::atmosphere::mark_faults", stream_, static_cast<std::int64_t>(values_.size()),
               MarkFaults<Real>{values_.data(), run_length_, faults_.extent_int(0), faults_.data()});
  deep_copy(stream_, host_faults_, faults_);
  stream_.fence();
  comm_.all_reduce(std::span(host_faults_.data(), names_.size()), ReduceOp::max, "the check for a blow-up");
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (host_faults_(i) != 0) return &names_[i];
  }
  return nullptr;
}

template class FiniteCheck<float>;
template class FiniteCheck<double>;

namespace {

// More than twice what either scheme can bear.
constexpr double hopeless_courant_number = 4;

std::string brief(double value) { return concat(std::setprecision(3), value); }

}  // namespace

std::string BlowUpWatch::fault(const Extremes& extremes, std::int64_t step) const {
  if (!std::isfinite(extremes.top_speed)) return "the wind (u, v) is no longer finite";
  if (!std::isfinite(extremes.lowest_scalar))
    return concat(settings_.shallow_water ? "depth" : "temperature", " is no longer finite");
  if (!std::isfinite(extremes.lowest_log_pressure)) return "surface_pressure is no longer finite";
  // A start is judged by what becomes of it.
  if (last_sound_ && step > last_sound_->step &&
      courant_number(extremes.top_speed, settings_) > hopeless_courant_number) {
    return concat("the wind (u, v) has reached ", brief(extremes.top_speed), " m/s, a Courant number of ",
                  brief(courant_number(extremes.top_speed, settings_)));
  }
  if (!settings_.shallow_water && extremes.lowest_scalar <= 0)
    return concat("temperature has fallen to ", brief(extremes.lowest_scalar), " K");
  const double lowest_pressure = standard_pressure * std::exp(extremes.lowest_log_pressure);
  if (const double limit = settings_.levels.edges.crossing_pressure(); limit > 0 && lowest_pressure <= limit) {
    return concat("the interfaces of grid.hybrid_a and grid.hybrid_b cross where the surface has less than ",
                  std::lround(limit), " Pa, and it has as little as ", std::lround(lowest_pressure), " Pa");
  }
  return {};
}

void BlowUpWatch::judge(const Extremes& extremes, const Clock& clock) {
  const std::string found = fault(extremes, clock.step);
  if (found.empty()) {
    last_sound_ = Reading{clock.step, extremes.top_speed};
    return;
  }
  if (!last_sound_)
    throw InputError(
        concat("the state at step ", clock.step, " cannot be run: ", found, "; check the initial and planet keys"));

  const double courant = courant_number(last_sound_->top_speed, settings_);
  const double usual =
      stable_step(settings_.truncation, settings_.sigma_interfaces, settings_.planet, settings_.leapfrog);
  const double suggested = round_step_down(std::min(usual, settings_.dt / 2 / std::clamp(courant / 2, 1.0, 2.0)));
  throw RunError(concat("the run blew up by step ", clock.step, " (day ", std::setprecision(6),
                        clock.time / seconds_per_day, "): ", found, ". At the last check, step ", last_sound_->step,
                        ", the top wind was ", brief(last_sound_->top_speed), " m/s and the Courant number ",
                        brief(courant), ". Try a shorter time step: time.dt=", suggested, " in place of ", step_,
                        settings_.leapfrog && !settings_.levels.edges.follow_ground()
                            ? "; on hybrid levels, dynamics.integrator=sil3 is safer"
                            : ""));
}

std::int64_t BlowUpWatch::steps_between_checks() const {
  constexpr double most = 24;  // A check costs a tenth of a step.
  const double steps = std::clamp(seconds_per_day / step_, 1.0, most);
  // Heating that acts within that time can raise a storm from rest.
  const bool is_sudden =
      settings_.forcing.kind == ForcingKind::held_suarez && settings_.forcing.k_a * steps * step_ > 1;
  return is_sudden ? 1 : static_cast<std::int64_t>(steps);
}

std::string BlowUpWatch::status() const {
  if (!last_sound_) return {};
  return concat(std::fixed, std::setprecision(0), "wind ", last_sound_->top_speed, " m/s, Courant ",
                std::setprecision(2), courant_number(last_sound_->top_speed, settings_),
                settings_.dt < step_ ? concat(", steps in ", std::lround(step_ / settings_.dt), " parts") : "");
}

}  // namespace millrace::atmosphere::detail
