#pragma once

#include <stdexcept>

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

/// What a GPU gives a team without being asked for more, less what Kokkos takes.
inline constexpr std::size_t max_row_scratch_bytes = 47000;

template <class Real, class Body>
struct PhasesOfRow {
  using Team = Kokkos::TeamPolicy<Exec>::member_type;

  Body body;
  int width;

  /// On the host.
  KOKKOS_FUNCTION void operator()(std::int64_t row) const {
    alignas(64) Real scratch[on_gpu ? 1 : max_row_scratch_bytes / sizeof(Real)];
    host_phases<0>(static_cast<int>(row), scratch);
  }

  /// On a GPU.
  KOKKOS_FUNCTION void operator()(const Team& team) const {
    team_phases<0>(team, static_cast<Real*>(team.team_shmem().get_shmem(body.scratch_size() * sizeof(Real))));
  }

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void host_phases(int row, Real* scratch) const {
    constexpr int full = pack_width<Real>;
    int first = 0;
    for (; first + full <= width; first += full) body.template run<Phase>(row, Lanes<Real>{first, full}, scratch);
    if (first < width) body.template run<Phase>(row, Lanes<Real>{first, width - first}, scratch);
    if constexpr (Phase + 1 < Body::phases) host_phases<Phase + 1>(row, scratch);
  }

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void team_phases(const Team& team, Real* scratch) const {
    for (int first = team.team_rank(); first < width; first += team.team_size()) {
      body.template run<Phase>(team.league_rank(), Lanes<Real>{first, 1}, scratch);
    }
    team.team_barrier();  // After the last phase too: a team may go on to another row with the same scratch.
    if constexpr (Phase + 1 < Body::phases) team_phases<Phase + 1>(team, scratch);
  }
};

/// Enqueues `body.run<Phase>(row, lanes, scratch)` over rows of `width` elements, for Phase = 0 to Body::phases - 1.
/// A phase sees all that the earlier ones wrote for its row, also to the row's `body.scratch_size()` Reals of fast
/// memory.
template <class Real, class Body>
void parallel_for_lanes(const char* label, Stream& stream, int rows, int width, const Body& body) {
  const std::size_t scratch_bytes = body.scratch_size() * sizeof(Real);
  if (scratch_bytes > max_row_scratch_bytes) throw std::length_error(std::string(label) + " needs too much scratch");
  const PhasesOfRow<Real, Body> kernel{body, width};
  if constexpr (on_gpu) {
    constexpr int warp = 32;
    constexpr std::size_t alignment_slack = 16;
    if (rows == 0) return;
    Kokkos::TeamPolicy<Exec> teams(stream.exec(), rows, warp);
    teams.set_scratch_size(0, Kokkos::PerTeam(scratch_bytes + alignment_slack));
    Kokkos::parallel_for(reused_string(label),
                         Kokkos::Experimental::require(teams, Kokkos::Experimental::WorkItemProperty::HintLightWeight),
                         kernel);
  } else {
    parallel_for(label, stream, rows, kernel);
  }
}

}  // namespace millrace::detail
