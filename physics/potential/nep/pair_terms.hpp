#pragma once

#include <type_traits>

#include "physics/potential/nep/atom_terms.hpp"
#include "physics/potential/nep/basis.hpp"

namespace millrace::potential::detail {

/// The way from the pairs of a Pack of atoms of one type to their moments, and back. A row is one pair of each atom,
/// all with neighbours of one type. It has room for harmonics up to degree L. `Group` is the angular functions' group
/// size, or 0 for any.
template <class Real, int L, int Stride, int Group = 0>
struct PairTerms {
  using Pack = internal::Pack<Real>;
  using Point = RadialPoint<Real, Pack>;
  using Values = PackColumn<Real, Stride>;
  using Moments = WordColumn<Real, Stride>;
  static constexpr int harmonics = harmonic_count<L>;
  /// Whether a GPU has registers for a group's moments.
  static constexpr bool in_registers = L <= 4;
  static constexpr int most_k = NepArchitecture::highest_basis_size + 1;
  static constexpr std::int64_t width = lanes_in_tile<Real>;

  const ModelView<Real>& model;
  int type;
  Real* vectors;         ///< [row][axis][lane of the tile]: first to the neighbour, in the end dU/d(that vector).
  const int* row_types;  ///< The neighbours' type is at row * row_type_stride.
  int row_type_stride;

  /// The functions of a row's distances, which a processor may keep from the way there for the way back.
  struct Kept {
    Pack r, inverse;
    Point radial, angular;
  };
  /// Stands for an array of those, and works each out where it is needed.
  struct NotKept {};

  /// Fills `kept` from its start. Each step is a chain of operations that wait for one another, and a processor
  /// overlaps only those of short loops.
  KOKKOS_FUNCTION void keep(int first, int end, bool near, Kept* kept) const {
    for (int i = 0; i < end - first; ++i) {
      kept[i].r = load(first + i).r;
      kept[i].inverse = Real(1) / kept[i].r;
    }
    for (int i = 0; i < end - first; ++i) {
      kept[i].radial = Point::at(kept[i].r, model.radial.inverse_cutoffs[type_pair(first + i)]);
    }
    for (int i = 0; near && i < end - first; ++i) {
      const int pair = type_pair(first + i);
      const Real inverse_cutoff = model.angular.inverse_cutoffs[pair];
      kept[i].angular =
          inverse_cutoff == model.radial.inverse_cutoffs[pair] ? kept[i].radial : Point::at(kept[i].r, inverse_cutoff);
    }
  }

  /// Adds to the first of the descriptors.
  template <class Rows = NotKept>
  KOKKOS_FUNCTION void add_radial_terms(int first, int end, Values q, Rows kept = {}) const {
    const int k_count = model.radial.k_count;
    Pack sums[most_k] = {};
    for (int row = first; row < end; ++row) {
      const int pair = type_pair(row);
      Point point;
      if constexpr (std::is_pointer_v<Rows>) {
        point = kept[row - first].radial;
      } else {
        point = Point::at(load(row).r, model.radial.inverse_cutoffs[pair]);
      }
      Chebyshev term(point.x, point.half_cutoff);
      for_each_k(k_count, [&](int k) { sums[k] += term.next(); });
      if (row + 1 < end && type_pair(row + 1) == pair) continue;
      const Real* of_n = radial_row(pair);
      for (int n = 0; n < model.radial.n_count; ++n, of_n += radial_stride) {
        const Constants<Real, most_k> c(of_n);
        Pack sum = q[n];
        for_each_k(k_count, [&](int k) { sum += c[k] * sums[k]; });
        q[n] = sum;
      }
      for_each_k(k_count, [&](int k) { sums[k] = Pack{}; });
    }
  }

  /// Adds to the moments of all groups, which suits a cache.
  template <class Rows = NotKept>
  KOKKOS_FUNCTION void add_moments(int first, int end, Moments moments, Rows kept = {}) const {
    constexpr int most_rows = on_gpu ? 2 : 16;
    for (int row = first; row < end; row += most_rows) {
      const int count = end - row < most_rows ? end - row : most_rows;
      Prepared block[most_rows];
      for (int i = 0; i < count; ++i) {
        if constexpr (std::is_pointer_v<Rows>) {
          prepare(row + i, kept[row + i - first].inverse, kept[row + i - first].angular, block[i]);
        } else {
          prepare(row + i, block[i]);
        }
      }
      with_group_size([&](auto size) {
        constexpr int n = decltype(size)::value;
        for (int group = 0; group < model.angular.groups; ++group) {
          add_group<n, most_rows>(block, count, group, moments + group * n * harmonics);
        }
      });
    }
  }

  /// Sets the moments of one group, which fit in a GPU's registers, and calls `then(n, those of n)`.
  template <class Then>
  KOKKOS_FUNCTION void set_moments(int first, int end, int group, Moments moments, const Then& then) const {
    with_group_size([&](auto size) {
      constexpr int n = decltype(size)::value;
      Pack sums[n * harmonics] = {};
      for (int row = first; row < end; ++row) {
        Prepared prepared;
        prepare(row, prepared);
        add_group<n, 1>(&prepared, 1, group, PackColumn<Real, 1>{sums});
      }
      (moments + group * n * harmonics).template store<n * harmonics>(sums);
      MILLRACE_UNROLL_ON_GPU(n)
      for (int i = 0; i < n; ++i) then(group * n + i, sums + i * harmonics);
    });
  }

  /// Replaces the vectors by the gradients and adds to `sums`, by AtomSum. Only `near` rows have angular terms and ZBL.
  KOKKOS_FUNCTION void store_gradients(int row, int end, bool near, Values q_gradient, Moments moment_gradients,
                                       Pack* sums) const {
    for (; row < end; row += block_rows) {
      const int count = end - row < block_rows ? end - row : block_rows;
      if constexpr (on_gpu) {
        store_by_rows(row, count, near, q_gradient, moment_gradients, sums);
      } else {
        Kept kept[block_rows];
        keep(row, row + count, near, kept);
        store_gradients(row, row + count, near, q_gradient, moment_gradients, sums, kept);
      }
    }
  }

  /// The same for rows that were kept.
  KOKKOS_FUNCTION void store_gradients(int first, int end, bool near, Values q_gradient, Moments moment_gradients,
                                       Pack* sums, const Kept* kept) const {
    RadialSeries series;
    for (; first < end; first += block_rows, kept += block_rows) {
      const int count = end - first < block_rows ? end - first : block_rows;
      Pack slopes[block_rows], turns[block_rows][3];
      const Pack no_turn[3] = {};
      for (int i = 0; i < count; ++i) {
        if (type_pair(first + i) != series.pair) weigh(series, type_pair(first + i), q_gradient);
        slopes[i] = radial_slope(series, kept[i].radial);
      }
      for (int i = 0; near && i < count; ++i) {
        slopes[i] +=
            near_slope(first + i, kept[i].r, kept[i].inverse, kept[i].angular, moment_gradients, turns[i], sums);
      }
      Pack added[atom_sum_count] = {};  // In registers, which the stores to the rows cannot touch.
      for (int i = 0; i < count; ++i) {
        store_gradient(first + i, kept[i].inverse, slopes[i], near ? turns[i] : no_turn, added);
      }
      for (int i = force_sum; i < atom_sum_count; ++i) sums[i] += added[i];
    }
  }

  static constexpr int block_rows = on_gpu ? 4 : 32;

  /// The radial functions' coefficients for one pair of types, weighted by dU/dq.
  struct RadialSeries {
    Pack c[most_k], d[most_k];
    int pair = -1;
  };

  /// The radial terms of all rows come first, so that their series frees its registers for the angular ones.
  KOKKOS_FORCEINLINE_FUNCTION void store_by_rows(int first, int count, bool near, Values q_gradient,
                                                 Moments moment_gradients, Pack* sums) const {
    Pack slopes[block_rows] = {};
    RadialSeries series{};
    MILLRACE_UNROLL_ON_GPU(1)
    for (int i = 0; i < count; ++i) {
      const int pair = type_pair(first + i);
      if (pair != series.pair) weigh(series, pair, q_gradient);
      const Pack slope = radial_slope(series, Point::at(load(first + i).r, model.radial.inverse_cutoffs[pair]));
      for (int j = 0; j < block_rows; ++j) slopes[j] = j == i ? slope : slopes[j];
    }
    MILLRACE_UNROLL_ON_GPU(1)
    for (int row = first; row < first + count; ++row) {
      const Pack r = load(row).r, inverse = Real(1) / r;
      Pack turn[3] = {};
      if (near) {
        const Point point = Point::at(r, model.angular.inverse_cutoffs[type_pair(row)]);
        slopes[0] += near_slope(row, r, inverse, point, moment_gradients, turn, sums);
      }
      store_gradient(row, inverse, slopes[0], turn, sums);
      for (int j = 1; j < block_rows; ++j) slopes[j - 1] = slopes[j];
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION Pack radial_slope(const RadialSeries& series, const Point& point) const {
    Chebyshev term(point.x, Pack{} + Real(1));
    Pack sum{}, derivative{};
    for_each_k(model.radial.k_count, [&](int k) {
      const Pack t = term.next();
      sum += series.c[k] * t;
      derivative += series.d[k] * t;
    });
    return slope_of(point, sum, derivative);
  }

  /// Of the angular terms and ZBL. `turn` becomes their gradient on the unit sphere.
  KOKKOS_FORCEINLINE_FUNCTION Pack near_slope(int row, Pack r, Pack inverse, const Point& point,
                                              Moments moment_gradients, Pack* turn, Pack* sums) const {
    const int pair = type_pair(row);
    const Pack slope = angular_gradient(pair, point, direction(load(row), inverse), moment_gradients, turn);
    return model.zbl[pair].outer > 0 ? slope + repulsion(model.zbl[pair], r, sums[energy_sum]) : slope;
  }

  KOKKOS_FORCEINLINE_FUNCTION void store_gradient(int row, Pack inverse, Pack slope, const Pack* turn,
                                                  Pack* sums) const {
    const Pair geometry = load(row);
    Pack gradient[3];
    for (int axis = 0; axis < 3; ++axis) {
      gradient[axis] = (slope * geometry.vector[axis] + turn[axis]) * inverse;
      internal::store_pack(vectors + (3 * std::int64_t{row} + axis) * width, gradient[axis]);
    }
    for (int axis = 0; axis < 3; ++axis) {
      sums[force_sum + axis] += gradient[axis];
      sums[virial_sum + axis] -= geometry.vector[axis] * gradient[axis];
      sums[virial_sum + 3 + axis] -= geometry.vector[axis] * gradient[(axis + 1) % 3];
    }
  }

  struct Pair {
    Pack vector[3];
    Pack r;
  };

  struct Prepared {
    Pack y[harmonics];
    Pack x, half_cutoff;
    int pair;
  };

  /// Steps through scale T_k(x), from k = 0.
  struct Chebyshev {
    Pack two_x, previous, current;

    // T_(-1) = T_1 starts the recurrence.
    KOKKOS_FORCEINLINE_FUNCTION Chebyshev(Pack x, Pack scale) : two_x(x + x), previous(x * scale), current(scale) {}
    KOKKOS_FORCEINLINE_FUNCTION Pack next() {
      const Pack value = current;
      current = two_x * value - previous;
      previous = value;
      return value;
    }
  };

  template <int Size>
  struct GroupSize {
    static constexpr int value = Size;
  };

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void with_group_size(const Body& body) const {
    switch (Group > 0 ? Group : model.angular.group_size) {
      case 3:
        return body(GroupSize<3>{});
      case 4:
        return body(GroupSize<4>{});
      default:
        return body(GroupSize<largest_group>{});
    }
  }

  /// A GPU would keep in memory the arrays of a loop that it can leave at any k. So it takes whole runs of them, and
  /// the radial coefficients beyond `count` are zero.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION static void for_each_k(int count, const Body& body) {
    const auto run = [&](int first, int end) {
      MILLRACE_UNROLL_ON_GPU(most_k)
      for (int k = first; k < end; ++k) {
        if (!on_gpu && k == count) break;
        body(k);
      }
    };
    if constexpr (on_gpu) {
      run(0, 9);
      if (count > 9) run(9, 13);
      if (count > 13) run(13, most_k);
    } else {
      run(0, most_k);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION int type_pair(int row) const {
    return type * model.types + row_types[row * row_type_stride];
  }

  KOKKOS_FORCEINLINE_FUNCTION Pair load(int row) const {
    const Real* const data = vectors + 3 * width * row;
    const Pack x = internal::load_pack(data), y = internal::load_pack(data + width),
               z = internal::load_pack(data + 2 * width);
    return {{x, y, z}, internal::sqrt_pack<Real>(x * x + y * y + z * z)};
  }

  KOKKOS_FORCEINLINE_FUNCTION static Harmonics<Real, L, Pack> direction(const Pair& pair, Pack inverse) {
    return {pair.vector[0] * inverse, pair.vector[1] * inverse, pair.vector[2] * inverse};
  }

  /// Of f_c/2 times a sum of Chebyshev polynomials.
  KOKKOS_FORCEINLINE_FUNCTION static Pack slope_of(const Point& point, Pack sum, Pack derivative) {
    return point.half_cutoff_slope * sum + point.half_cutoff * point.x_slope * derivative;
  }

  KOKKOS_FORCEINLINE_FUNCTION void prepare(int row, Prepared& prepared) const {
    const Pack r = load(row).r;
    prepare(row, Real(1) / r, Point::at(r, model.angular.inverse_cutoffs[type_pair(row)]), prepared);
  }

  KOKKOS_FORCEINLINE_FUNCTION void prepare(int row, Pack inverse, const Point& point, Prepared& prepared) const {
    prepared.pair = type_pair(row);
    prepared.x = point.x;
    prepared.half_cutoff = point.half_cutoff;
    direction(load(row), inverse).values(prepared.y);
  }

  /// Adds the Chebyshev series of a group's first `Count` coefficients.
  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void add_series(int pair, int group, Chebyshev term, Pack* sums) const {
    const int k_count = model.angular.k_count;
    const Real* row = model.angular.coefficients + (pair * model.angular.groups + group) * k_count * group_stride;
    for (int k = 0; k < k_count; ++k, row += group_stride) {
      const Constants<Real, Count> c(row);
      const Pack t = term.next();
      for (int i = 0; i < Count; ++i) sums[i] += c[i] * t;
    }
  }

  template <int N, int MostRows, class Column>
  KOKKOS_FORCEINLINE_FUNCTION void add_group(const Prepared* block, int rows, int group, Column moments) const {
    // As many sums as a processor has registers for.
    constexpr int chunk = N == 3 ? 4 : N == 4 && harmonics % 3 == 0 ? 3 : 2;
    Pack g[MostRows][N];
    for (int i = 0; i < rows; ++i) {
      Pack sums[N] = {};
      add_series<N>(block[i].pair, group, Chebyshev(block[i].x, block[i].half_cutoff), sums);
      for (int n = 0; n < N; ++n) g[i][n] = sums[n];
    }
    MILLRACE_UNROLL_ON_GPU(in_registers ? harmonics / chunk : 1)
    for (int first = 0; first < harmonics; first += chunk) {
      Pack sums[N][chunk];
      for (int n = 0; n < N; ++n) {
        for (int h = 0; h < chunk; ++h) sums[n][h] = moments[n * harmonics + first + h];
      }
      for (int i = 0; i < rows; ++i) {
        for (int n = 0; n < N; ++n) {
          Pack factor = g[i][n];
          MILLRACE_KEEP_IN_REGISTER(factor);
          for (int h = 0; h < chunk; ++h) sums[n][h] += factor * block[i].y[first + h];
        }
      }
      for (int n = 0; n < N; ++n) {
        for (int h = 0; h < chunk; ++h) moments[n * harmonics + first + h] = sums[n][h];
      }
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void weigh(RadialSeries& series, int pair, Values q_gradient) const {
    series.pair = pair;
    for (Pack& c : series.c) {
      Pack zero{};
      MILLRACE_KEEP_IN_REGISTER(zero);  // Or this becomes a call of memset, which spills every register.
      c = zero;
    }
    const Real* row = radial_row(pair);
    for (int n = 0; n < model.radial.n_count; ++n, row += radial_stride) {
      const Constants<Real, most_k> c(row);
      const Pack weight = q_gradient[n];
      for_each_k(model.radial.k_count, [&](int k) { series.c[k] += c[k] * weight; });
    }
    series.d[most_k - 1] = Pack{};
    MILLRACE_UNROLL_ON_GPU(most_k)
    for (int k = most_k - 1; k > 0; --k) {
      series.d[k - 1] = Real(2 * k) * series.c[k];
      if (k + 1 < most_k) series.d[k - 1] += series.d[k + 1];
    }
    series.d[0] *= Real(0.5);
  }

  KOKKOS_FORCEINLINE_FUNCTION const Real* radial_row(int pair) const {
    return model.radial.coefficients + pair * model.radial.n_count * radial_stride;
  }

  /// Returns one group's dU/dr, and adds its dU/dY to the weights, or sets them.
  template <int Count, bool Sets>
  KOKKOS_FORCEINLINE_FUNCTION Pack weigh_harmonics(int pair, int group, const Point& point, const Pack* y,
                                                   Moments moment_gradients, Pack* weights) const {
    constexpr int word = Moments::word;
    const Moments gradients = moment_gradients + group * Count * harmonics;
    Pack series[2 * Count] = {}, g[Count], dots[Count] = {};
    add_series<2 * Count>(pair, group, Chebyshev(point.x, Pack{} + Real(1)), series);
    for (int n = 0; n < Count; ++n) g[n] = point.half_cutoff * series[n];
    MILLRACE_UNROLL_ON_GPU(in_registers ? harmonics : 1)
    for (int first = 0; first < harmonics; first += word) {
      Pack weight[word], harmonic[word];
      for (int j = 0; j < word; ++j) {
        weight[j] = Sets ? Pack{} : weights[first + j];
        harmonic[j] = y[first + j];
        MILLRACE_KEEP_IN_REGISTER(harmonic[j]);
      }
      for (int n = 0; n < Count; ++n) {
        Pack gradient[word];
        (gradients + (n * harmonics + first)).template load<word>(gradient);
        for (int j = 0; j < word; ++j) {
          MILLRACE_KEEP_IN_REGISTER(gradient[j]);
          weight[j] += g[n] * gradient[j];
          dots[n] += harmonic[j] * gradient[j];
        }
      }
      for (int j = 0; j < word; ++j) weights[first + j] = weight[j];
    }
    Pack sum{}, derivative{};
    for (int n = 0; n < Count; ++n) {
      sum += dots[n] * series[n];
      derivative += dots[n] * series[Count + n];
    }
    return slope_of(point, sum, derivative);
  }

  /// Returns the angular terms' dU/dr, and sets their gradient on the unit sphere.
  KOKKOS_FORCEINLINE_FUNCTION Pack angular_gradient(int pair, const Point& point, const Harmonics<Real, L, Pack>& unit,
                                                    Moments moment_gradients, Pack* turn) const {
    Pack y[harmonics], weights[harmonics], slope{};
    unit.values(y);
    with_group_size([&](auto size) __attribute__((always_inline)) {
      constexpr int count = decltype(size)::value;
      if constexpr (on_gpu) {
        MILLRACE_UNROLL_ON_GPU(in_registers ? harmonics : 1)
        for (Pack& weight : weights) weight = Pack{};
      } else {
        slope = weigh_harmonics<count, true>(pair, 0, point, y, moment_gradients, weights);
      }
      for (int group = on_gpu ? 0 : 1; group < model.angular.groups; ++group) {
        slope += weigh_harmonics<count, false>(pair, group, point, y, moment_gradients, weights);
      }
    });
    unit.gradient(weights, turn);
    return slope;
  }

  /// Adds half of each pair's ZBL energy and returns its slope. Few pairs are that close, so it goes lane by lane.
  KOKKOS_FUNCTION static Pack repulsion(const ZblPair& zbl, Pack r, Pack& energies) {
    constexpr int lanes = internal::pack_width<Real>;
    const auto outer = static_cast<Real>(zbl.outer);
    if (lanes_below<Real>(r, outer) == 0) return Pack{};
    Real values[lanes], slopes[lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      const Real distance = internal::lane_of<Real>(r, lane);
      const PairEnergy energy = distance < outer ? zbl_energy(zbl, distance) : PairEnergy{0, 0};
      values[lane] = static_cast<Real>(0.5 * energy.value);
      slopes[lane] = static_cast<Real>(0.5 * energy.slope);
    }
    energies += internal::load_pack(values);
    return internal::load_pack(slopes);
  }
};

}  // namespace millrace::potential::detail
