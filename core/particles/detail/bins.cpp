#include "core/particles/detail/bins.hpp"

#include <cmath>

#include "core/particles/primitives.hpp"

namespace millrace::internal {
namespace {

/// Bounds are found in this many slots, which are merged in two rounds.
constexpr int merged = on_gpu ? 96 : 8, slots = merged * merged;

KOKKOS_FORCEINLINE_FUNCTION void widen(Bounds& bounds, const double* low, const double* high) {
  for (int axis = 0; axis < 3; ++axis) {
    if (low[axis] < bounds.low[axis]) bounds.low[axis] = low[axis];
    if (high[axis] > bounds.high[axis]) bounds.high[axis] = high[axis];
  }
}

KOKKOS_FORCEINLINE_FUNCTION Bounds merge(const Bounds* first, int stride) {
  Bounds bounds = first[0];
  for (int i = 1; i < merged; ++i) widen(bounds, first[i * stride].low, first[i * stride].high);
  return bounds;
}

/// Leaves `merged` bounds in front.
void find_bounds(Stream& stream, const Demand* demand, const Site* sites, int most, const std::int64_t* count,
                 Bounds* parts) {
  parallel_for(
      "millrace::particles::bounds", stream, slots, KOKKOS_LAMBDA(std::int64_t slot) {
        if (demand->unmet != 0) return;
        Bounds bounds{{1e300, 1e300, 1e300}, {-1e300, -1e300, -1e300}};
        for (SlotOfParticles i(slot, slots, count != nullptr ? *count : most); i.has_more(); i.next()) {
          widen(bounds, sites[i.index].position, sites[i.index].position);
        }
        parts[slot] = bounds;
      });
  parallel_for(
      "millrace::particles::merge_bounds", stream, merged, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand->unmet == 0) parts[i] = merge(parts + i, merged);
      });
}

/// Completes `known`.
void lay_grid(Stream& stream, const Capacity& capacity, const BinView& known, const std::int64_t* count,
              const Bounds* parts, int types, BinView* result) {
  Demand* const demand = capacity.demand();
  const int most_bins = capacity.bins();
  parallel_for(
      "millrace::particles::lay_grid", stream, 1, KOKKOS_LAMBDA(std::int64_t) {
        if (demand->unmet != 0) return;
        BinView view = known;
        if (count != nullptr) view.sites = static_cast<int>(*count);
        const Bounds bounds = view.sites > 0 ? merge(parts, 1) : Bounds{};
        const double fewest = 2 * view.reach + 1;  // With fewer, a search would meet a bin twice.
        double counts[3];
        for (int axis = 0; axis < 3; ++axis) {
          view.origin[axis] = bounds.low[axis];
          counts[axis] = ::fmax(fewest, ::floor((bounds.high[axis] - bounds.low[axis]) * view.inverse_width) + 1);
        }
        while (counts[0] * counts[1] * counts[2] > ::fmin(2.0 * view.sites + 1000, 2e9 / types)) {
          const int largest = counts[0] >= ::fmax(counts[1], counts[2]) ? 0 : counts[1] >= counts[2] ? 1 : 2;
          for (int axis = 0; axis < 3; ++axis) {
            if (axis == largest) counts[axis] = ::fmax(fewest, ::floor(0.75 * counts[axis]));
          }
        }
        for (int axis = 0; axis < 3; ++axis) view.counts[axis] = static_cast<int>(counts[axis]);
        *result = view;
        const int bins = types * view.bins_per_type();
        if (bins > demand->bins) demand->bins = bins;
        if (bins > most_bins) demand->unmet = 1;
      });
}

void count_members(Stream& stream, Demand* demand, const BinView* view, const Site* sites, int most, double side,
                   int* counts, int* place) {
  parallel_for(
      "millrace::particles::count_bins", stream, most, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand->unmet != 0 || i >= view->sites) return;
        place[i] = Kokkos::atomic_fetch_add(counts + view->bin(sites[i]), 1);
        if (place[i] >= Capacity::most_in_a_bin) Kokkos::atomic_fetch_max(&demand->fullest_bin, place[i] + 1);
      });
  parallel_for(
      "millrace::particles::check_bins", stream, 1, KOKKOS_LAMBDA(std::int64_t) {
        if (demand->unmet != 0 || demand->fullest_bin == 0) return;
        demand->bin_side = side;
        demand->unmet = 1;
      });
}

KOKKOS_FORCEINLINE_FUNCTION bool precedes(const Site& a, const Site& b, bool if_equal) {
  for (int axis = 0; axis < 3; ++axis) {
    if (a.position[axis] != b.position[axis]) return a.position[axis] < b.position[axis];
  }
  return if_equal;
}

/// The atomic counters left each bin in any order, so each site counts those of its bin that precede it. `place`
/// becomes the view's index.
void order_members(Stream& stream, const Demand* demand, const BinView* view, const Site* sites, int most, int* place,
                   int* members, Site* sorted) {
  parallel_for(
      "millrace::particles::fill_bins", stream, most, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand->unmet != 0 || i >= view->sites) return;
        members[view->begin[view->bin(sites[i])] + place[i]] = static_cast<int>(i);
      });
  parallel_for(
      "millrace::particles::order_bins", stream, most, KOKKOS_LAMBDA(std::int64_t i) {
        if (demand->unmet != 0 || i >= view->sites) return;
        const Site site = sites[i];
        const int* const bin = view->begin + view->bin(site);
        int target = bin[0];
        for (int member = bin[0], end = bin[1]; member < end; ++member) {
          target += precedes(sites[members[member]], site, members[member] < i) ? 1 : 0;
        }
        sorted[target] = site;
        place[target] = static_cast<int>(i);
      });
}

}  // namespace

const BinView* Bins::sort(Stream& stream, const Capacity& capacity, const Site* sites, int most,
                          const std::int64_t* count, int types, double radius, int reach) {
  BinView known{};
  known.inverse_width = reach / (radius * (1 + 1e-6));  // Wider by more than the rounding of a distant position.
  known.sites = most;
  known.reach = reach;
  const int ends = capacity.bins() + 1;
  known.begin = begin_.reserve(capacity.bins() > 0 ? ends : 0);
  known.index = place_.reserve(most);
  known.sorted = sorted_.reserve(most);
  find_bounds(stream, capacity.demand(), sites, most, count, bounds_.reserve(slots));
  lay_grid(stream, capacity, known, count, bounds_.data(), types, view_.reserve(1));
  if (capacity.bins() == 0) return view_.data();
  fill(stream, begin_.data(), ends, 0);
  count_members(stream, capacity.demand(), view_.data(), sites, most, radius / reach, begin_.data(), place_.data());
  exclusive_scan(stream, begin_.data(), ends);
  order_members(stream, capacity.demand(), view_.data(), sites, most, place_.data(), members_.reserve(most),
                sorted_.data());
  return view_.data();
}

}  // namespace millrace::internal
