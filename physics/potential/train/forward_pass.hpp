#pragma once

#include "physics/potential/nep/basis.hpp"
#include "physics/potential/train/block_kernels.hpp"
#include "physics/potential/train/columns.hpp"

namespace millrace::potential::detail {

inline constexpr int most_harmonics = harmonic_count<8>;
inline constexpr int most_basis_functions = NepArchitecture::highest_basis_size + 1;

/// `count` is that of Shape.
template <class Real, class T>
KOKKOS_INLINE_FUNCTION void fill_harmonics(int count, const T* direction, T* values) {
  if (count == harmonic_count<4>) {
    Harmonics<Real, 4, T>(direction[0], direction[1], direction[2]).values(values);
  } else {
    Harmonics<Real, 8, T>(direction[0], direction[1], direction[2]).values(values);
  }
}

template <class Real>
struct PairGeometry {
  Pack<Real> vector[3], direction[3], distance, inverse_distance;
};

/// A Pack of atoms of one tile, with their state and their type's parameters.
template <class Real>
struct PackState {
  const KernelData<Real>& data;
  const Shape& shape;
  int index, lane;  ///< of the tile, and the first of this Pack in it
  Tile tile;
  const Real* parameters;
  TileColumn<Real> state, moments, moment_slopes, descriptors, descriptor_slopes, activations;

  KOKKOS_FORCEINLINE_FUNCTION PackState(const KernelData<Real>& kernel_data, int tile_index, int first_lane)
      : data(kernel_data),
        shape(data.shape),
        index(tile_index),
        lane(first_lane),
        tile(data.block.tile[index]),
        parameters(data.parameters + tile.type * shape.per_type),
        state(column_of(data.states, index, shape.state_size, lane)),
        moments(state + shape.state_moments),
        moment_slopes(state + shape.state_moment_slopes),
        descriptors(state + shape.state_descriptors),
        descriptor_slopes(state + shape.state_descriptor_slopes),
        activations(state + shape.state_activations) {}

  // For neighbours of type b.
  KOKKOS_FORCEINLINE_FUNCTION TileColumn<Real> sums(int b) const { return state + b * shape.sums_size; }
  KOKKOS_FORCEINLINE_FUNCTION Weights<Real> c_radial(int b) const {
    return Weights<Real>::row_major(parameters + shape.c + b * shape.per_pair, shape.radial_n, shape.radial_k);
  }
  KOKKOS_FORCEINLINE_FUNCTION Weights<Real> c_angular(int b) const {
    return Weights<Real>::row_major(c_radial(b).data + shape.c_angular, shape.angular_n, shape.angular_k);
  }
  KOKKOS_FORCEINLINE_FUNCTION Basis<Real, Pack<Real>> radial_basis(int b, const PairGeometry<Real>& pair) const {
    return {pair.distance, data.inverse_radial[tile.type * shape.types + b]};
  }
  KOKKOS_FORCEINLINE_FUNCTION Basis<Real, Pack<Real>> angular_basis(int b, const PairGeometry<Real>& pair) const {
    return {pair.distance, data.inverse_angular[tile.type * shape.types + b]};
  }

  /// [input][neuron]
  KOKKOS_FORCEINLINE_FUNCTION Weights<Real> w0(int inputs) const {
    return Weights<Real>::row_major(parameters, inputs, shape.neurons);
  }
  KOKKOS_FORCEINLINE_FUNCTION Invariants<Real, packs_in_tile<Real>> invariants() const {
    return {data.invariants, descriptors, descriptor_slopes};
  }

  KOKKOS_FORCEINLINE_FUNCTION PairGeometry<Real> geometry(int row) const {
    const auto vector = column_of(data.block.vectors, row, 3, lane);
    PairGeometry<Real> pair;
    pair.distance = internal::sqrt_pack<Real>(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
    pair.inverse_distance = Real(1) / pair.distance;
    for (int x = 0; x < 3; ++x) {
      pair.vector[x] = vector[x];
      pair.direction[x] = vector[x] * pair.inverse_distance;
    }
    return pair;
  }

  /// From slopes by the neurons' arguments to slopes by the unscaled descriptors.
  KOKKOS_FORCEINLINE_FUNCTION void pull_back(TileColumn<Real> by_arguments, TileColumn<Real> by_descriptors) const {
    set_zero(by_descriptors, shape.descriptors);
    add_product(by_descriptors, w0(shape.descriptors), by_arguments);
    for (int d = 0; d < shape.descriptors; ++d) by_descriptors[d] *= data.scales[d];
  }
};

/// Energies and their derivatives by the vectors to the neighbours. It leaves the state that a TangentPass starts from.
template <class Real>
class ForwardPass {
 public:
  KOKKOS_FORCEINLINE_FUNCTION ForwardPass(const PackState<Real>& atoms, TileColumn<Real> scratch)
      : atoms_(atoms),
        shape_(atoms.shape),
        scratch_(scratch),
        lane_sums_(column_of(atoms.data.lane_sums, atoms.index, atom_sum_count, atoms.lane)) {}

  KOKKOS_INLINE_FUNCTION void run() const {
    set_zero(lane_sums_, atom_sum_count);
    set_zero(atoms_.moments, shape_.moments);
    set_zero(atoms_.descriptors, shape_.descriptors);
    const Segment* const segments = atoms_.data.block.segment;
    for (int s = atoms_.tile.first_segment; s < atoms_.tile.end_segment; ++s) add_neighbors(segments[s]);
    const int width = shape_.harmonics;
    for (int n = 0; n < shape_.angular_n; ++n) {
      const auto moments = atoms_.moments + n * width;
      atoms_.invariants().form(n, moments, moments);
    }
    run_network();
    set_zero(atoms_.moment_slopes, shape_.moments);
    for (int n = 0; n < shape_.angular_n; ++n) {
      const auto moments = atoms_.moments + n * width;
      atoms_.invariants().differentiate(n, moments, moments, atoms_.moment_slopes + n * width);
    }
    for (int s = atoms_.tile.first_segment; s < atoms_.tile.end_segment; ++s) revisit_neighbors(segments[s]);
  }

 private:
  using P = Pack<Real>;

  KOKKOS_INLINE_FUNCTION void add_neighbors(const Segment segment) const {
    const int b = segment.type;
    const TileColumn<Real> radial = atoms_.sums(b), angular = radial + shape_.radial_k;
    const int width = shape_.harmonics;
    set_zero(radial, shape_.sums_size);
    for (int row = segment.first_row; row < segment.end_row; ++row) {
      const PairGeometry<Real> pair = atoms_.geometry(row);
      auto basis = atoms_.radial_basis(b, pair);
      for (int k = 0; k < shape_.radial_k; ++k, basis.advance()) radial[k] += basis.value();
      if (row >= segment.end_near_row) continue;
      P y[most_harmonics];
      fill_harmonics<Real>(width, pair.direction, y);
      basis = atoms_.angular_basis(b, pair);
      for (int k = 0; k < shape_.angular_k; ++k, basis.advance()) {
        const P f = basis.value();
        for (int first = 0; first < width; first += chunk) {
          const TileColumn<Real> target = angular + (k * width + first);
          for (int e = 0; e < chunk; ++e) target[e] += f * y[first + e];
        }
      }
    }
    add_product(atoms_.descriptors, atoms_.c_radial(b), radial);
    add_product(atoms_.moments, atoms_.c_angular(b), angular, width);
  }

  KOKKOS_INLINE_FUNCTION void run_network() const {
    const KernelData<Real>& data = atoms_.data;
    const int count = shape_.descriptors;
    const TileColumn<Real> inputs = scratch_, slopes = scratch_ + (count + 1);
    for (int d = 0; d < count; ++d) {
      inputs[d] = (atoms_.descriptors[d] - data.means[atoms_.tile.type * count + d]) * data.scales[d];
    }
    inputs[count] = P{} - Real(1);
    set_zero(slopes, shape_.neurons);
    add_product(slopes, atoms_.w0(count + 1).transposed(), inputs);
    for (int h = 0; h < shape_.neurons; ++h) {
      const P t = tanh_of<Real>(slopes[h]);
      const Real w1 = atoms_.parameters[shape_.w1 + h];
      atoms_.activations[h] = t;
      lane_sums_[energy_sum] += w1 * t;
      slopes[h] = w1 * (Real(1) - t * t);
    }
    atoms_.pull_back(slopes, atoms_.descriptor_slopes);
    const std::int64_t first_lane = atoms_.index * lanes_in_tile<Real> + atoms_.lane;
    write_by_lane(inputs, shape_.factors_size, data.factors + first_lane * shape_.factors_size, shape_.factors_size);
  }

  KOKKOS_INLINE_FUNCTION void revisit_neighbors(const Segment segment) const {
    const int b = segment.type;
    // The slopes by the parameter-free sums.
    const TileColumn<Real> radial = scratch_, angular = radial + shape_.radial_k;
    set_zero(radial, shape_.sums_size);
    add_product(radial, atoms_.c_radial(b).transposed(), atoms_.descriptor_slopes);
    add_product(angular, atoms_.c_angular(b).transposed(), atoms_.moment_slopes, shape_.harmonics);
    for (int row = segment.first_row; row < segment.end_row; ++row) {
      const PairGeometry<Real> pair = atoms_.geometry(row);
      P along{}, across[3] = {};
      auto basis = atoms_.radial_basis(b, pair);
      for (int k = 0; k < shape_.radial_k; ++k, basis.advance()) along += radial[k] * basis.slope();
      if (row < segment.end_near_row) along += angular_slope(b, pair, angular, across);
      const auto slope = column_of(atoms_.data.pair_slopes, row, 3, atoms_.lane);
      for (int x = 0; x < 3; ++x) slope[x] = along * pair.direction[x] + across[x] * pair.inverse_distance;
      for (int x = 0; x < 3; ++x) {
        lane_sums_[force_sum + x] += slope[x];
        lane_sums_[virial_sum + x] -= pair.vector[x] * slope[x];
        lane_sums_[virial_sum + 3 + x] -= pair.vector[x] * slope[(x + 1) % 3];
      }
    }
  }

  /// Returns the slope by the distance, and gives the gradient on the unit sphere.
  KOKKOS_INLINE_FUNCTION P angular_slope(int b, const PairGeometry<Real>& pair, TileColumn<Real> by_sums,
                                         P* across) const {
    const int width = shape_.harmonics;
    P f[most_basis_functions], f_slope[most_basis_functions], y[most_harmonics], by_y[most_harmonics];
    auto basis = atoms_.angular_basis(b, pair);
    for (int k = 0; k < shape_.angular_k; ++k, basis.advance()) {
      f[k] = basis.value();
      f_slope[k] = basis.slope();
    }
    const P* u = pair.direction;
    fill_harmonics<Real>(width, u, y);
    P along{};
    for (int first = 0; first < width; first += chunk) {
      P sums[chunk] = {}, slope_sums[chunk] = {};
      for (int k = 0; k < shape_.angular_k; ++k) {
        const TileColumn<Real> source = by_sums + (k * width + first);
        for (int e = 0; e < chunk; ++e) {
          sums[e] += f[k] * source[e];
          slope_sums[e] += f_slope[k] * source[e];
        }
      }
      for (int e = 0; e < chunk; ++e) {
        by_y[first + e] = sums[e];
        along += slope_sums[e] * y[first + e];
      }
    }
    if (width == harmonic_count<4>) {
      Harmonics<Real, 4, P>(u[0], u[1], u[2]).gradient(by_y, across);
    } else {
      Harmonics<Real, 8, P>(u[0], u[1], u[2]).gradient(by_y, across);
    }
    return along;
  }

  const PackState<Real>& atoms_;
  const Shape& shape_;
  TileColumn<Real> scratch_, lane_sums_;
};

}  // namespace millrace::potential::detail
