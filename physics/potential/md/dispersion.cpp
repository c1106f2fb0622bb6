#include "physics/potential/md/dispersion.hpp"

#include <cmath>

#include "core/exec/parallel.hpp"
#include "core/exec/region.hpp"
#include "core/particles/neighbor_list.hpp"

// Each atom sums over its own full list, so that nothing is added to a neighbour. In return its ghosts are told the
// weights of its references, and then the slope of the energy by its coordination number.

namespace millrace::potential::detail {
namespace {

using internal::ListView;
using internal::Site;

/// Only actinides have more references.
constexpr int usual_references = 5;
constexpr double steepness = 16, narrowness = 4;

struct D3View {
  internal::HaloView halo;
  ListView lists;
  const int* paused;
  int types, references;
  double cutoff, bond_cutoff, s6, s8, a1, a2;
  const double *radii, *moments, *coordination, *c6;
  double* weights;  ///< [atom][2][reference]: the weights, and their slopes by the coordination number.
  AtomTerm* terms;

  /// Calls `body(site, its type, vector to it, square of that)` for the neighbours within the radius, by rising type.
  template <class Real, class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each_within(std::int64_t atom, double radius, const Body& body) const {
    const Site center = halo.sites[atom];
    const int* const entries = lists.of(atom);
    for (int i = 0; i < lists.counts[atom]; ++i) {
      const int site = entries[i * ListView::stride];
      const Site other = halo.sites[site];
      const double square = internal::squared_distance(center, other);
      if (square >= radius * radius) continue;
      Real bond[3];
      for (int k = 0; k < 3; ++k) bond[k] = static_cast<Real>(other.position[k] - center.position[k]);
      body(std::int64_t{site}, other.type, bond, static_cast<Real>(square));
    }
  }
};

/// The bond's part in a coordination number.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Real bond_count(Real radii, Real distance) {
  return 1 / (1 + std::exp(Real(steepness) * (1 - radii / distance)));
}

/// For central forces: the neighbour's energy has the gradient -of_other times the bond, and the atom's own the
/// opposite with of_own.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void add_pair(const Real* bond, Real of_own, Real of_other, Real* force, Real* virial) {
  for (int a = 0; a < 3; ++a) {
    force[a] += (of_own + of_other) * bond[a];
    virial[a] -= of_other * bond[a] * bond[a];
    virial[3 + a] -= of_other * bond[a] * bond[(a + 1) % 3];
  }
}

template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void add_to(AtomTerm& term, const Real* force, const Real* virial) {
  for (int a = 0; a < 3; ++a) {
    const int b = (a + 1) % 3;
    term.force[a] += force[a];
    term.virial[4 * a] += virial[a];
    term.virial[3 * b + a] = term.virial[3 * a + b] += virial[3 + a];
  }
}

template <class Real>
struct WeighReferences {
  D3View d3;

  KOKKOS_FUNCTION void operator()(std::int64_t atom) const {
    if (*d3.paused != 0) return;
    const int type = d3.halo.sites[atom].type, count = d3.references;
    double number = 0;
    d3.for_each_within<Real>(atom, d3.bond_cutoff, [&](std::int64_t, int other, const Real*, Real square) {
      number += bond_count(static_cast<Real>(d3.radii[type] + d3.radii[other]), std::sqrt(square));
    });
    const double* const references = d3.coordination + type * count;
    double* const weights = d3.weights + 2 * count * atom;
    double nearest = ::fabs(number - references[0]), sum = 0, mean = 0;
    for (int i = 1; i < count && references[i] >= 0; ++i) nearest = ::fmin(nearest, ::fabs(number - references[i]));
    for (int i = 0; i < count; ++i) {
      const double off = number - references[i];  // Relative to the nearest, not all weights can underflow.
      sum += weights[i] = references[i] < 0 ? 0 : ::exp(narrowness * (nearest * nearest - off * off));
      mean += weights[i] * references[i];
    }
    for (int i = 0; i < count; ++i) {
      weights[i] /= sum;
      weights[count + i] = 2 * narrowness * weights[i] * (references[i] - mean / sum);
    }
  }
};

/// In place of the first weights, which only the ghosts' copies need now, it leaves the slope by the atom's
/// coordination number, and the sum of each neighbour's part of that slope times the vector to it.
template <class Real, int References>
struct SumPairs {
  D3View d3;

  /// Of an atom with the neighbours of one type.
  struct Partner {
    int type = -1;
    Real c6[References], c6_slope[References], c8_factor, damping6, damping8;
  };

  KOKKOS_FORCEINLINE_FUNCTION void meet(std::int64_t atom, int other, Partner& partner) const {
    const int type = d3.halo.sites[atom].type, count = d3.references;
    const double* const weights = d3.weights + 2 * count * atom;
    const double* const block = d3.c6 + (type * d3.types + other) * count * count;
    for (int j = 0; j < References; ++j) {
      double c6 = 0, slope = 0;
      for (int i = 0; i < count && j < count; ++i) {
        c6 += weights[i] * block[i * count + j];
        slope += weights[count + i] * block[i * count + j];
      }
      partner.c6[j] = static_cast<Real>(c6);
      partner.c6_slope[j] = static_cast<Real>(slope);
    }
    const double ratio = 3 * d3.moments[type] * d3.moments[other], radius = d3.a1 * ::sqrt(ratio) + d3.a2;
    const double square = radius * radius;
    partner.type = other;
    partner.c8_factor = static_cast<Real>(d3.s8 * ratio);
    partner.damping6 = static_cast<Real>(square * square * square);
    partner.damping8 = static_cast<Real>(square * square * square * square);
  }

  KOKKOS_FUNCTION void operator()(std::int64_t atom) const {
    if (*d3.paused != 0) return;
    Partner partner{};
    Real energy = 0, slope = 0, lever[3] = {}, force[3] = {}, virial[6] = {};
    const auto s6 = static_cast<Real>(d3.s6);
    d3.for_each_within<Real>(atom, d3.cutoff, [&](std::int64_t site, int other, const Real* bond, Real square) {
      if (other != partner.type) meet(atom, other, partner);
      Real c6 = 0, c6_slope = 0;
      for (int j = 0; j < References; ++j) {
        const Real weight = j < d3.references ? static_cast<Real>(d3.halo.shared[site * d3.references + j]) : 0;
        c6 += partner.c6[j] * weight;
        c6_slope += partner.c6_slope[j] * weight;
      }
      const Real fourth = square * square, sixth = fourth * square;
      const Real over6 = 1 / (sixth + partner.damping6), over8 = 1 / (fourth * fourth + partner.damping8);
      const Real shape = s6 * over6 + partner.c8_factor * over8;
      const Real pull = c6 * (3 * s6 * fourth * over6 * over6 + 4 * partner.c8_factor * sixth * over8 * over8);
      energy -= c6 * shape / 2;
      slope -= c6_slope * shape;
      for (int k = 0; k < 3; ++k) lever[k] -= c6_slope * shape / 2 * bond[k];
      add_pair(bond, pull, pull, force, virial);
    });
    AtomTerm term{energy, {}, {}};
    add_to(term, force, virial);
    d3.terms[atom] = term;
    d3.weights[2 * atom * d3.references] = slope;
    for (int k = 0; k < 3; ++k) d3.weights[2 * atom * d3.references + 1 + k] = lever[k];
  }
};

template <class Real>
struct SumBonds {
  D3View d3;

  KOKKOS_FUNCTION void operator()(std::int64_t atom) const {
    if (*d3.paused != 0) return;
    const int type = d3.halo.sites[atom].type;
    const auto shared = [&](std::int64_t site, int k) {
      return static_cast<Real>(d3.halo.shared[site * d3.references + k]);
    };
    // Half of the energy that depends on a coordination number is that of far atoms, to which the heat flows too.
    Real force[3] = {}, virial[6] = {}, far_virial[9] = {};
    d3.for_each_within<Real>(atom, d3.bond_cutoff, [&](std::int64_t site, int other, const Real* bond, Real square) {
      const Real radii = static_cast<Real>(d3.radii[type] + d3.radii[other]), distance = std::sqrt(square);
      const Real count = bond_count(radii, distance);
      const Real pull = -Real(steepness) * radii * count * (1 - count) / (square * distance);
      add_pair(bond, shared(atom, 0) * pull, shared(site, 0) * pull, force, virial);
      for (int k = 0; k < 9; ++k)
        far_virial[k] -= (shared(atom, 1 + k / 3) + shared(site, 1 + k / 3)) * pull * bond[k % 3];
    });
    add_to(d3.terms[atom], force, virial);
    for (int k = 0; k < 9; ++k) d3.terms[atom].virial[k] += far_virial[k];
  }
};

}  // namespace

Dispersion::Dispersion(internal::Domain& domain, const D3Model& model, bool double_precision)
    : domain_(domain), model_(model), double_precision_(double_precision) {
  std::vector<double> all;
  for (const auto* table : {&model.radii, &model.moments, &model.coordination, &model.c6}) {
    all.insert(all.end(), table->begin(), table->end());
  }
  tables_.upload(domain.stream(), all);
  domain.stream().fence();
}

void Dispersion::prepare() {
  const std::size_t atoms = domain_.view().count;
  weights_.reserve(2 * atoms * model_.references);
  terms_.reserve(atoms);
}

template <class Real, int References>
void Dispersion::enqueue_in() {
  Stream& stream = domain_.stream();
  internal::Halo& halo = domain_.halo();
  const int types = domain_.shape().types, count = model_.references;
  const double *const radii = tables_.data(), *const moments = radii + types, *const coordination = moments + types;
  const D3View d3{.halo = halo.view(),
                  .lists = domain_.lists(),
                  .paused = domain_.view().paused,
                  .types = types,
                  .references = count,
                  .cutoff = model_.cutoff,
                  .bond_cutoff = model_.bond_cutoff,
                  .s6 = model_.s6,
                  .s8 = model_.s8,
                  .a1 = model_.a1,
                  .a2 = model_.a2,
                  .radii = radii,
                  .moments = moments,
                  .coordination = coordination,
                  .c6 = coordination + model_.coordination.size(),
                  .weights = weights_.data(),
                  .terms = terms_.data()};
  const Region region("millrace::potential::dispersion", stream);
  halo.start_sending(stream);
  halo.finish_sending(stream);
  parallel_for("millrace::potential::d3_weights", stream, d3.halo.owned, WeighReferences<Real>{d3});
  halo.spread(stream, d3.weights, 2 * count);
  parallel_for("millrace::potential::d3_pairs", stream, d3.halo.owned, SumPairs<Real, References>{d3});
  halo.spread(stream, d3.weights, 2 * count);
  parallel_for("millrace::potential::d3_bonds", stream, d3.halo.owned, SumBonds<Real>{d3});
}

void Dispersion::enqueue() {
  constexpr int most = D3Model::most_references;
  if (model_.references <= usual_references) {
    double_precision_ ? enqueue_in<double, usual_references>() : enqueue_in<float, usual_references>();
  } else {
    double_precision_ ? enqueue_in<double, most>() : enqueue_in<float, most>();
  }
}

}  // namespace millrace::potential::detail
