#include "physics/atmosphere/dynamics/time_scheme.hpp"

#include <utility>

#include "core/exec/region.hpp"
#include "core/linalg/solvers.hpp"
#include "physics/atmosphere/dynamics/stage_launch.hpp"

namespace millrace::atmosphere::detail {

/// Robert-Asselin filter, and the shift of leapfrog's time levels.
template <class Real>
struct ShiftTimeLevels {
  Real* earlier;
  Real* now;
  const Real* next;
  Real strength;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const {
    earlier[i] = smoothed_in_time(earlier[i], now[i], next[i], strength);
    now[i] = next[i];
  }
};

namespace {

/// The cooling of layer k by unit divergence in layer j: expansion, less advection of the reference profile.
double compression_entry(const std::vector<LayerShape<double>>& shapes, const Settings& settings, int k, int j) {
  const std::vector<double>& reference = settings.reference;
  const LayerShape<double>& layer = shapes[k];
  const double outflow = shapes[j].thickness;
  const double expansion = (j < k ? layer.log_ratio : j == k ? layer.alpha : 0) * outflow / layer.thickness;
  double advection = 0;
  for (const int edge : {k, k + 1}) {
    if (edge == 0 || edge == settings.layers()) continue;
    const double sinking = (settings.levels.edges.share[edge] - (j < edge ? 1 : 0)) * outflow;
    advection +=
        (edge == k ? layer.upper_weight : layer.lower_weight) * sinking * (reference[edge] - reference[edge - 1]);
  }
  return settings.planet.kappa * reference[k] * expansion - advection;
}

/// The gravity-wave terms, which are implicit. With k = n (n + 1) / radius^2 and row-major matrices over layers:
///   d divergence / dt = k (geopotential x scalar + pressure_force x log_pressure)
///   d scalar / dt = -compression x divergence,      d log_pressure / dt = -thickness . divergence
/// The scalar is the departure of temperature, or of shallow water's geopotential, from the reference.
struct LinearTerms {
  explicit LinearTerms(const Settings& settings) : layers(settings.layers()) {
    if (settings.shallow_water) {
      geopotential = {1};
      compression = wave_speeds_squared = settings.reference;
      pressure_force = thickness = {0};
      return;
    }
    std::vector<LayerShape<double>> shapes(layers);
    for (int k = 0; k < layers; ++k) shapes[k] = settings.levels.shape(k);
    const double gas_constant = settings.planet.gas_constant;
    for (int k = 0; k < layers; ++k) {
      pressure_force.push_back(gas_constant * shapes[k].beta * settings.reference[k]);
      thickness.push_back(shapes[k].thickness);
      for (int j = 0; j < layers; ++j) {
        geopotential.push_back(j < k ? 0 : gas_constant * (j == k ? shapes[k].alpha : shapes[j].log_ratio));
        compression.push_back(compression_entry(shapes, settings, k, j));
      }
    }
    for (int k = 0; k < layers; ++k) {
      for (int j = 0; j < layers; ++j) {
        double sum = pressure_force[k] * thickness[j];
        for (int i = k; i < layers; ++i) sum += geopotential[k * layers + i] * compression[i * layers + j];
        wave_speeds_squared.push_back(sum);
      }
    }
  }

  /// The inverse that gives the divergence of an implicit step of length `eta`, for the Laplacian's factor `k`.
  std::vector<double> helmholtz_inverse(double eta, double k) const {
    std::vector<double> matrix = wave_speeds_squared;
    for (double& entry : matrix) entry *= eta * eta * k;
    for (int layer = 0; layer < layers; ++layer) matrix[layer * layers + layer] += 1;
    return internal::inverse(matrix, layers);
  }

  int layers;
  std::vector<double> geopotential;  ///< upper triangular
  std::vector<double> compression;
  std::vector<double> pressure_force;
  std::vector<double> thickness;
  std::vector<double> wave_speeds_squared;  ///< geopotential x compression + pressure_force x thickness'
};

template <class Real>
int column_stride(int layers) {
  constexpr int width = internal::pack_width<Real>;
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

template <class Real>
struct PlannedStage {
  StageWeights<Real> weights;
  double eta;  ///< unrounded, for the inverses
};

// With tendencies F0, F1, F2 of the stages, SIL3's explicit weights are (1/3), (1/6, 1/2) and (1/2, -1/2, 1), so the
// memory holds F0 and then F0 - F1. Its implicit weights are (1/6, 1/6), (1/3, 0, 1/3) and (3/8, 0, 3/8, 1/4).
template <class Real>
std::vector<PlannedStage<Real>> planned_stages(const Settings& settings) {
  using enum Level;
  const double h = settings.dt;
  const auto of_h = [h](double numerator, double denominator) {
    return static_cast<Real>(numerator * h / denominator);
  };
  std::vector<PlannedStage<Real>> stages{
      {{{now, now, staged, of_h(1, 3), 0, Memory::start, false, 0, of_h(1, 2)}, of_h(1, 6), 1, false}, h / 6},
      {{{staged, now, staged, of_h(1, 2), of_h(1, 6), Memory::subtract, false, h / 3, of_h(-1, 2)},
        of_h(1, 3),
        1,
        false},
       h / 3},
      {{{staged, now, now, of_h(1, 1), of_h(1, 2), Memory::read, true, 2 * h / 3, of_h(1, 1)}, of_h(1, 4), 1.5, true},
       h / 4}};
  if (settings.leapfrog) {
    const double theta = settings.implicit_weight;
    const ExplicitStage<Real> leap{now, earlier, staged, of_h(2, 1), 0, Memory::none, true, 0, of_h(2, 1)};
    stages.push_back({{leap, of_h(2 * theta, 1), static_cast<Real>((1 - theta) / theta), false}, 2 * h * theta});
  }
  return stages;
}

/// Three products over the layers, one of them triangular, and the operators and sums around them.
template <class Real>
Work stage_work(int harmonics, int degrees, const StateOrder& order, const GridTerms& terms, Memory memory) {
  const double layers = order.layers;
  const int states = memory == Memory::none ? 2 : memory == Memory::start ? 3 : 4;
  const double numbers = 2.0 * harmonics * (terms.dynamics_count + states * order.count) + degrees * layers * layers;
  return Work::flops<Real>(2 * harmonics * layers * (5 * layers + 40), numbers * sizeof(Real));
}

}  // namespace

template <class Real>
TimeScheme<Real>::TimeScheme(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings)
    : stream_(stream),
      space_(space),
      robert_asselin_(static_cast<Real>(settings.robert_asselin)),
      filters_pressure_(settings.filter.kind != FilterKind::implicit) {
  const LinearTerms linear(settings);
  const auto table = [&](const char* label, const std::vector<double>& matrix) {
    return to_device(stream, label, append_columns<Real>({}, matrix, linear.layers));
  };
  geopotential_ = table("millrace::atmosphere::geopotential_matrix", linear.geopotential);
  compression_ = table("millrace::atmosphere::compression_matrix", linear.compression);
  pressure_force_ = table("millrace::atmosphere::pressure_force", linear.pressure_force);
  thickness_ = table("millrace::atmosphere::thickness", linear.thickness);

  const int degrees = settings.truncation + 2;
  std::vector<Real> filter(degrees);
  for (int n = 0; n < degrees; ++n)
    filter[n] = static_cast<Real>(settings.filter.factor(n, settings.truncation, settings.dt, settings.leapfrog));
  filter_ = to_device(stream, "millrace::atmosphere::filter", filter);

  const double radius = settings.planet.radius;
  for (const PlannedStage<Real>& stage : planned_stages<Real>(settings)) {
    std::vector<Real> inverses;
    for (int n = 0; n < degrees; ++n) {
      inverses = append_columns(std::move(inverses),
                                linear.helmholtz_inverse(stage.eta, n * (n + 1.0) / (radius * radius)), linear.layers);
    }
    stages_.push_back({stage.weights, to_device(stream, "millrace::atmosphere::helmholtz_inverses", inverses)});
  }
}

template <class Real>
void TimeScheme<Real>::shift_levels(const TimeLevels<Real>& fields) const {
  const char* label = "millrace::atmosphere::shift_time_levels";
  const auto count = static_cast<std::int64_t>(fields.now.size());
  const Region region(label, stream_, Work::flops<Real>(5.0 * count, 5.0 * count * sizeof(Real)));
  parallel_for(label, stream_, count,
               ShiftTimeLevels<Real>{fields.earlier.data(), fields.now.data(), fields.staged.data(), robert_asselin_});
}

template <class Real>
void TimeScheme<Real>::solve(const Stage& stage, const GridTerms& terms, SpectralStack<Real> spectra,
                             const TimeLevels<Real>& state) const {
  const int layers = space_.order.layers;
  const StageKernel<Real> kernel{
      .weights = stage.weights,
      .tables = {geopotential_.data(), compression_.data(), stage.helmholtz_inverses.data(), pressure_force_.data(),
                 thickness_.data(), filter_.data(), column_stride<Real>(layers), filters_pressure_},
      .factors = space_.factors.data(),
      .harmonics = space_.harmonics(),
      .order = space_.order,
      .terms = terms,
      .spectra = spectra,
      .surface_geopotential = as_stack(space_.surface_geopotential),
      .base = as_stack(state[stage.weights.base]),
      .previous = as_stack(state[stage.weights.evaluated]),
      .memory = as_stack(state.memory),
      .target = as_stack(state[stage.weights.target])};
  const char* label = "millrace::atmosphere::implicit_stage";
  const Region region(
      label, stream_,
      stage_work<Real>(space_.harmonics(), filter_.extent_int(0), space_.order, terms, stage.weights.memory));
  launch_stage(label, stream_, kernel);
}

template class TimeScheme<float>;
template class TimeScheme<double>;

}  // namespace millrace::atmosphere::detail
