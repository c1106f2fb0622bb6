#pragma once

#include "core/exec/detail/pack.hpp"
#include "core/exec/parallel.hpp"

namespace millrace::detail {

/// The neighbouring elements of a row that one Pack holds.
template <class Real>
struct Lanes {
  int first;
  int count;

  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> load(const Real* row) const { return load_pack(row + first, count); }
  KOKKOS_FORCEINLINE_FUNCTION void store(Real* row, Pack<Real> value) const { store_pack(row + first, value, count); }
};

template <class Real, class Body>
struct PhasesOfRow {
  Body body;
  int width;

  /// On the host.
  KOKKOS_FUNCTION void operator()(std::int64_t row) const { host_phases<0>(static_cast<int>(row)); }

  /// On a GPU.
  KOKKOS_FUNCTION void operator()(const Kokkos::TeamPolicy<Exec>::member_type& team) const { team_phases<0>(team); }

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void host_phases(int row) const {
    constexpr int full = pack_width<Real>;
    int first = 0;
    for (; first + full <= width; first += full) body.template run<Phase>(row, Lanes<Real>{first, full});
    if (first < width) body.template run<Phase>(row, Lanes<Real>{first, width - first});
    if constexpr (Phase + 1 < Body::phases) host_phases<Phase + 1>(row);
  }

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void team_phases(const Kokkos::TeamPolicy<Exec>::member_type& team) const {
    for (int first = team.team_rank(); first < width; first += team.team_size()) {
      body.template run<Phase>(team.league_rank(), Lanes<Real>{first, 1});
    }
    if constexpr (Phase + 1 < Body::phases) {
      team.team_barrier();
      team_phases<Phase + 1>(team);
    }
  }
};

/// Enqueues `body.run<Phase>(row, lanes)` over rows of `width` elements, for Phase = 0 to Body::phases - 1. A phase
/// sees all that the earlier ones wrote for its row, which is still in cache.
template <class Real, class Body>
void parallel_for_lanes(const char* label, Stream& stream, int rows, int width, const Body& body) {
  const PhasesOfRow<Real, Body> kernel{body, width};
  if constexpr (on_gpu) {
    constexpr int warp = 32;
    if (rows == 0) return;
    const Kokkos::TeamPolicy<Exec> teams(stream.exec(), rows, warp);
    Kokkos::parallel_for(reused_string(label),
                         Kokkos::Experimental::require(teams, Kokkos::Experimental::WorkItemProperty::HintLightWeight),
                         kernel);
  } else {
    parallel_for(label, stream, rows, kernel);
  }
}

}  // namespace millrace::detail
