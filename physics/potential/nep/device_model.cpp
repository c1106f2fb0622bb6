#include "physics/potential/nep/device_model.hpp"

#include "physics/potential/nep/invariants.hpp"

namespace millrace::potential::detail {
namespace {

template <class Real>
std::vector<Real> inverse_cutoffs(const RadialFunctions& functions, int types) {
  std::vector<Real> values(static_cast<std::size_t>(types) * types);
  for (int pair = 0; pair < types * types; ++pair) {
    values[pair] = static_cast<Real>(1 / functions.cutoff(pair / types, pair % types));
  }
  return values;
}

/// From the file's [n][k][a][b], which starts at `first`.
template <class Real>
std::vector<Real> coefficients(const NepModel& model, const RadialFunctions& functions, int first) {
  const int pairs = model.architecture.types() * model.architecture.types();
  const int per_pair = (functions.n_max + 1) * (functions.basis_size + 1);
  std::vector<Real> values(static_cast<std::size_t>(pairs) * per_pair);
  for (int pair = 0; pair < pairs; ++pair) {
    for (int nk = 0; nk < per_pair; ++nk) {
      values[pair * per_pair + nk] = static_cast<Real>(model.parameters.at(first + nk * pairs + pair));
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

}  // namespace

template <class Real>
template <class T>
const T* DeviceModel<Real>::keep(Stream& stream, const std::vector<T>& values) {
  if (values.empty()) return nullptr;
  const Buffer& buffer = buffers_.emplace_back(Buffer::device("millrace::potential::model", values.size() * sizeof(T)));
  stream.copy_bytes(buffer.data(), values.data(), buffer.size());
  stream.fence();
  return buffer.as<T>();
}

template <class Real>
DeviceModel<Real>::DeviceModel(Stream& stream, const NepModel& model) {
  const NepArchitecture& shape = model.architecture;
  shape.validate();
  view_.types = shape.types();
  view_.l_max = shape.l_max;
  view_.descriptors = shape.descriptors();
  view_.neuron_groups = (shape.neurons + neuron_group - 1) / neuron_group;
  view_.network = keep(stream, network<Real>(model, view_.neuron_groups));
  view_.zbl = keep(stream, zbl_pairs(shape, model.zbl));

  const auto functions_view = [&](const RadialFunctions& functions, int first) {
    return FunctionsView<Real>{functions.n_max + 1, functions.basis_size + 1,
                               keep(stream, inverse_cutoffs<Real>(functions, shape.types())),
                               keep(stream, coefficients<Real>(model, functions, first))};
  };
  view_.radial = functions_view(shape.radial, shape.c_radial(0, 0, 0, 0));
  view_.angular = functions_view(shape.angular, shape.c_angular(0, 0, 0, 0));

  std::vector<BlockMonomial<Real>> monomials;
  view_.q1111_block = -1;
  for (int term = 0, block = shape.l_max; term < higher_term_count; ++term) {
    if (!shape.higher[term]) continue;
    if (term == q1111) view_.q1111_block = block;
    for (const CubicMonomial& monomial : cubic_monomials(static_cast<HigherTerm>(term))) {
      monomials.push_back({monomial.i, monomial.j, monomial.k, block, static_cast<Real>(monomial.coefficient)});
    }
    ++block;
  }
  view_.monomial_count = static_cast<int>(monomials.size());
  view_.monomials = keep(stream, monomials);
}

template class DeviceModel<float>;
template class DeviceModel<double>;

}  // namespace millrace::potential::detail
