#include "physics/atmosphere/detail/time_stepper.hpp"

#include "core/profile/profile.hpp"
#include "physics/atmosphere/detail/linear_terms.hpp"

namespace millrace::atmosphere::detail {

/// Robert-Asselin filter, and the shift of leapfrog's time levels.
template <class Real>
struct ShiftTimeLevels {
  Real* earlier;
  Real* now;
  const Real* next;
  Real strength;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    earlier[i] = now[i] + strength * (earlier[i] - 2 * now[i] + next[i]);
    now[i] = next[i];
  }
};

namespace {

template <class Real>
int column_stride(int layers) {
  constexpr int width = millrace::detail::pack_width<Real>;
  return (layers + width - 1) / width * width;
}

/// Appends a row-major matrix, or a vector, in the layout of StageTables.
template <class Real>
std::vector<Real> append_columns(std::vector<Real> table, const std::vector<double>& matrix, int layers) {
  const int columns = static_cast<int>(matrix.size()) / layers;
  for (int j = 0; j < columns; ++j) {
    for (int k = 0; k < column_stride<Real>(layers); ++k) {
      table.push_back(k < layers ? static_cast<Real>(matrix[k * columns + j]) : Real(0));
    }
  }
  return table;
}

// With tendencies F0, F1, F2 of the stages, SIL3's explicit weights are (1/3), (1/6, 1/2) and (1/2, -1/2, 1), so the
// memory holds F0 and then F0 - F1. Its implicit weights are (1/6, 1/6), (1/3, 0, 1/3) and (3/8, 0, 3/8, 1/4).
std::vector<StageWeights<double>> stage_weights(const Settings& settings) {
  const double h = settings.dt;
  std::vector<StageWeights<double>> stages{{h / 3, 0, Memory::start, h / 6, 1, false, false},
                                           {h / 2, h / 6, Memory::subtract, h / 3, 1, false, false},
                                           {h, h / 2, Memory::read, h / 4, 1.5, true, true}};
  if (settings.leapfrog) {
    const double theta = settings.leapfrog->implicit_weight;
    stages.push_back({2 * h, 0, Memory::none, 2 * h * theta, (1 - theta) / theta, false, true});
  }
  return stages;
}

}  // namespace

template <class Real>
TimeStepper<Real>::TimeStepper(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings)
    : stream_(stream),
      space_(space),
      terms_(stream, space, settings),
      leapfrog_(settings.leapfrog.has_value()),
      robert_asselin_(settings.leapfrog ? static_cast<Real>(settings.leapfrog->robert_asselin) : 0),
      state_(space.make_state("millrace::atmosphere::state")),
      earlier_(leapfrog_ ? space.make_state("millrace::atmosphere::earlier_state") : SpectralFields<Real>()),
      staged_(space.make_state("millrace::atmosphere::staged_state")),
      memory_(space.make_state("millrace::atmosphere::earlier_tendencies")) {
  const LinearTerms linear(settings);
  const auto upload = [&](const char* label, const std::vector<double>& matrix) {
    return to_device(stream, label, append_columns<Real>({}, matrix, linear.layers));
  };
  geopotential_ = upload("millrace::atmosphere::geopotential_matrix", linear.geopotential);
  compression_ = upload("millrace::atmosphere::compression_matrix", linear.compression);
  pressure_force_ = upload("millrace::atmosphere::pressure_force", linear.pressure_force);
  thickness_ = upload("millrace::atmosphere::thickness", linear.thickness);

  const int degrees = settings.truncation + 2;
  std::vector<Real> filter(degrees);
  for (int n = 0; n < degrees; ++n)
    filter[n] = static_cast<Real>(settings.filter.factor(n, settings.truncation, settings.dt));
  filter_ = to_device(stream, "millrace::atmosphere::filter", filter);

  const double radius = settings.planet.radius;
  for (const StageWeights<double>& w : stage_weights(settings)) {
    std::vector<Real> inverses;
    for (int n = 0; n < degrees; ++n) {
      inverses = append_columns(std::move(inverses), linear.helmholtz_inverse(w.eta, n * (n + 1.0) / (radius * radius)),
                                linear.layers);
    }
    stages_.push_back({{static_cast<Real>(w.new_weight), static_cast<Real>(w.memory_weight), w.memory,
                        static_cast<Real>(w.eta), static_cast<Real>(w.beta), w.adds_previous, w.filtered},
                       to_device(stream, "millrace::atmosphere::helmholtz_inverses", inverses)});
  }
}

template <class Real>
void TimeStepper<Real>::step(bool first) {
  if (!leapfrog_) {
    graph_.run(stream_, [this] { sil3_step(); });
  } else if (first) {
    deep_copy(stream_, earlier_, state_);
    sil3_step();
  } else {
    graph_.run(stream_, [this] { leapfrog_step(); });
  }
}

template <class Real>
void TimeStepper<Real>::sil3_step() {
  take_stage(stages_[0], state_, state_, staged_);
  take_stage(stages_[1], staged_, state_, staged_);
  take_stage(stages_[2], staged_, state_, state_);
}

template <class Real>
void TimeStepper<Real>::leapfrog_step() {
  take_stage(stages_[3], state_, earlier_, staged_);
  const char* label = "millrace::atmosphere::shift_time_levels";
  const Region region(label, stream_);
  parallel_for(label, stream_, static_cast<std::int64_t>(state_.size()),
               ShiftTimeLevels<Real>{earlier_.data(), state_.data(), staged_.data(), robert_asselin_});
}

template <class Real>
void TimeStepper<Real>::take_stage(const Stage& stage, const SpectralFields<Real>& evaluated,
                                   const SpectralFields<Real>& base, const SpectralFields<Real>& target) {
  terms_.evaluate(evaluated);
  const int layers = space_.order.layers;
  const StageKernel<Real> kernel{
      .weights = stage.weights,
      .tables = {geopotential_.data(), compression_.data(), stage.helmholtz_inverses.data(), pressure_force_.data(),
                 thickness_.data(), filter_.data(), column_stride<Real>(layers)},
      .factors = space_.factors.data(),
      .harmonics = space_.harmonics(),
      .order = space_.order,
      .terms = terms_.order(),
      .spectra = terms_.spectra(),
      .surface_geopotential = as_stack(space_.surface_geopotential),
      .base = as_stack(base),
      .previous = as_stack(evaluated),
      .memory = as_stack(memory_),
      .target = as_stack(target)};
  const char* label = "millrace::atmosphere::implicit_stage";
  const Region region(label, stream_);
  millrace::detail::parallel_for_lanes<Real>(label, stream_, space_.harmonics(), layers, kernel);
}

template class TimeStepper<float>;
template class TimeStepper<double>;

}  // namespace millrace::atmosphere::detail
