#include "physics/potential/nep/device_model.hpp"

#include <algorithm>
#include <numeric>

#include "physics/potential/nep/invariants.hpp"

namespace millrace::potential::detail {
namespace {

int angular_group_size(int n_count) {
  const auto padded = [&](int size) { return (n_count + size - 1) / size * size; };
  int best = 4;
  for (const int size : {largest_group, 3}) best = padded(size) < padded(best) ? size : best;
  return best;
}

/// The c_k of one function, from the file's [n][k][a][b], which starts at `first`.
std::vector<double> series_of(const NepModel& model, int first, int k_count, int n, int pair) {
  const int pairs = model.architecture.types() * model.architecture.types();
  std::vector<double> c(k_count);
  for (int k = 0; k < k_count; ++k) c[k] = model.parameters.at(first + (n * k_count + k) * pairs + pair);
  c[0] += std::accumulate(c.begin(), c.end(), 0.0);  // The 1 in each f_k is T_0.
  return c;
}

template <class Real>
std::vector<Real> radial_coefficients(const NepModel& model, const FunctionsView<Real>& functions) {
  const NepArchitecture& shape = model.architecture;
  std::vector<Real> values;
  for (int pair = 0; pair < shape.types() * shape.types(); ++pair) {
    for (int n = 0; n < functions.n_count; ++n) {
      std::vector<double> c = series_of(model, shape.c_radial(0, 0, 0, 0), functions.k_count, n, pair);
      c.resize(radial_stride);
      values.insert(values.end(), c.begin(), c.end());
    }
  }
  return values;
}

template <class Real>
std::vector<Real> angular_coefficients(const NepModel& model, const FunctionsView<Real>& functions) {
  const int pairs = model.architecture.types() * model.architecture.types(), k_count = functions.k_count;
  std::vector<Real> values(static_cast<std::size_t>(pairs) * functions.groups * k_count * group_stride);
  for (int pair = 0; pair < pairs; ++pair) {
    for (int n = 0; n < functions.n_count; ++n) {
      const std::vector<double> c = series_of(model, model.architecture.c_angular(0, 0, 0, 0), k_count, n, pair);
      std::vector<double> d(k_count + 1);
      for (int k = k_count - 1; k > 0; --k) d[k - 1] = d[k + 1] + 2 * k * c[k];
      d[0] /= 2;
      const std::size_t group = pair * functions.groups + n / functions.group_size;
      for (int k = 0; k < k_count; ++k) {
        Real* const entry = &values[(group * k_count + k) * group_stride + n % functions.group_size];
        entry[0] = static_cast<Real>(c[k]);
        entry[functions.group_size] = static_cast<Real>(d[k]);
      }
    }
  }
  return values;
}

/// The neurons that fill up the last group are zero.
template <class Real>
std::vector<Real> network(const NepModel& model, int groups) {
  const NepArchitecture& shape = model.architecture;
  const int inputs = shape.descriptors();
  const std::size_t group_size = static_cast<std::size_t>(inputs + 2) * neuron_group;
  std::vector<Real> values(group_size * groups * shape.types());
  for (int a = 0; a < shape.types(); ++a) {
    for (int h = 0; h < shape.neurons; ++h) {
      Real* const column = &values[(a * groups + h / neuron_group) * group_size + h % neuron_group];
      for (int d = 0; d < inputs; ++d) {
        column[d * neuron_group] =
            static_cast<Real>(model.parameters.at(shape.w0(a) + h * inputs + d) * model.scaler.at(d));
      }
      column[inputs * neuron_group] = static_cast<Real>(model.parameters.at(shape.b0(a) + h));
      column[(inputs + 1) * neuron_group] = static_cast<Real>(model.parameters.at(shape.w1(a) + h));
    }
  }
  return values;
}

template <class Real>
std::vector<Real> transposed(const std::vector<Real>& network, const ModelView<Real>& view) {
  const std::size_t neurons = view.neuron_groups * neuron_group;
  std::vector<Real> values(neurons * view.types * view.descriptor_groups * neuron_group);
  for (std::size_t a = 0; a < static_cast<std::size_t>(view.types); ++a) {
    for (std::size_t h = 0; h < neurons; ++h) {
      const std::size_t group = a * view.neuron_groups + h / neuron_group;
      for (int d = 0; d < view.descriptors; ++d) {
        values[((a * view.descriptor_groups + d / neuron_group) * neurons + h) * neuron_group + d % neuron_group] =
            network[(group * (view.descriptors + 2) + d) * neuron_group + h % neuron_group];
      }
    }
  }
  return values;
}

template <class Real>
std::vector<BlockMonomial<Real>> partials_of(const std::vector<BlockMonomial<Real>>& monomials) {
  std::vector<BlockMonomial<Real>> partials;
  for (const auto& [i, j, k, block, coefficient] : monomials) {
    // i <= j <= k, so equal factors are neighbours.
    partials.push_back({i, j, k, block, Real(1 + (i == j) + (i == k)) * coefficient});
    if (j != i) partials.push_back({j, i, k, block, Real(1 + (j == k)) * coefficient});
    if (k != j) partials.push_back({k, i, j, block, coefficient});
  }
  std::ranges::stable_sort(partials, {}, &BlockMonomial<Real>::i);
  partials.push_back({-1, 0, 0, 0, 0});
  return partials;
}

}  // namespace

template <class Real>
const Real* DeviceTables<Real>::inverse_cutoffs(Stream& stream, const RadialFunctions& functions) {
  const auto types = static_cast<int>(functions.cutoffs.size());
  std::vector<Real> values(static_cast<std::size_t>(types) * types);
  for (int pair = 0; pair < types * types; ++pair) {
    values[pair] = static_cast<Real>(1 / functions.cutoff(pair / types, pair % types));
  }
  return keep(stream, values);
}

template <class Real>
InvariantsView<Real> DeviceTables<Real>::invariants(Stream& stream, const NepArchitecture& shape) {
  InvariantsView<Real> view{shape.radial.n_max + 1, shape.angular.n_max + 1, shape.l_max, shape.l_max, -1, 0, {}, {}};
  std::vector<BlockMonomial<Real>> monomials;
  for (int term = 0; term < higher_term_count; ++term) {
    if (!shape.higher[term]) continue;
    if (term == q1111) view.q1111_block = view.blocks;
    for (const CubicMonomial& monomial : cubic_monomials(static_cast<HigherTerm>(term))) {
      monomials.push_back({monomial.i, monomial.j, monomial.k, view.blocks, static_cast<Real>(monomial.coefficient)});
    }
    ++view.blocks;
  }
  view.monomial_count = static_cast<int>(monomials.size());
  view.monomials = keep(stream, monomials);
  view.partials = keep(stream, partials_of(monomials));
  return view;
}

template <class Real>
DeviceModel<Real>::DeviceModel(Stream& stream, const NepModel& model) : neurons_(model.architecture.neurons) {
  const NepArchitecture& shape = model.architecture;
  shape.validate();
  view_.types = shape.types();
  view_.l_max = shape.l_max;
  view_.descriptors = shape.descriptors();
  view_.neuron_groups = (shape.neurons + neuron_group - 1) / neuron_group;
  view_.descriptor_groups = (view_.descriptors + neuron_group - 1) / neuron_group;
  const std::vector<Real> weights = network<Real>(model, view_.neuron_groups);
  view_.network = tables_.keep(stream, weights);
  view_.transposed = tables_.keep(stream, transposed(weights, view_));
  view_.zbl = tables_.keep(stream, zbl_pairs(shape, model.zbl));

  const auto functions_view = [&](const RadialFunctions& functions, int size) {
    FunctionsView<Real> view{functions.n_max + 1, functions.basis_size + 1, size, functions.n_max / size + 1, {}, {}};
    view.inverse_cutoffs = tables_.inverse_cutoffs(stream, functions);
    return view;
  };
  view_.radial = functions_view(shape.radial, 1);
  view_.radial.coefficients = tables_.keep(stream, radial_coefficients(model, view_.radial));
  view_.angular = functions_view(shape.angular, angular_group_size(shape.angular.n_max + 1));
  view_.angular.coefficients = tables_.keep(stream, angular_coefficients(model, view_.angular));
  view_.invariants = tables_.invariants(stream, shape);
}

template <class Real>
Work DeviceModel<Real>::work(double atoms, double pairs, double near_pairs) const {
  const double harmonics = (view_.l_max + 2) * view_.l_max;
  const double n = view_.angular.n_count, k = view_.angular.k_count, radial_k = view_.radial.k_count;
  // Distance, cutoff function and its slope, force and virial; then the Chebyshev sums there and back.
  const double of_pair = 60 + 7 * radial_k;
  // g and its slope; the moments once there and twice back; the harmonics and their gradient.
  const double of_near_pair = 4 * n * k + 2 * k + 6 * n * harmonics + 8 * harmonics;
  const double of_atom = 4.0 * neurons_ * view_.descriptors + 6.0 * view_.radial.n_count * radial_k +
                         n * (3 * harmonics + 12 * view_.invariants.monomial_count);
  // An index for each pair; a position, a type and a force for each atom.
  return Work::flops<Real>(pairs * of_pair + near_pairs * of_near_pair + atoms * of_atom, 4 * pairs + 52 * atoms);
}

template class DeviceTables<float>;
template class DeviceTables<double>;
template class DeviceModel<float>;
template class DeviceModel<double>;

}  // namespace millrace::potential::detail
