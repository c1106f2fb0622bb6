#pragma once

#include <cstddef>

#include "core/exec/parallel.hpp"

// A team shares a piece of work and a scratch area: a block of threads with its shared memory on a GPU, and a single
// thread on the host.

namespace millrace::detail {

/// What every GPU gives a block without being asked, less Kokkos's own part.
inline constexpr std::size_t most_gpu_scratch_bytes = 47000;

struct HostTeam {
  int index;
  void* scratch;

  /// Calls `body(row, column)` for a rectangle, and returns when the whole team is through. On the host the rows are
  /// the inner loop, and on a GPU the columns are neighbouring threads.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(int rows, int columns, const Body& body) const {
    for (int column = 0; column < columns; ++column) {
      for (int row = 0; row < rows; ++row) body(row, column);
    }
  }
};

struct GpuTeam {
  int index;
  void* scratch;
  const Kokkos::TeamPolicy<Exec>::member_type& member;

  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each(int rows, int columns, const Body& body) const {
    for (int i = member.team_rank(); i < rows * columns; i += member.team_size()) body(i / columns, i % columns);
    member.team_barrier();
  }
};

template <class Body>
struct WorkOfTeam {
  Body body;
  std::size_t scratch_bytes;
  std::byte* host_scratch;

  KOKKOS_FUNCTION void operator()(std::int64_t index) const {
    body(HostTeam{static_cast<int>(index), host_scratch + index * scratch_bytes});
  }
  KOKKOS_FUNCTION void operator()(const Kokkos::TeamPolicy<Exec>::member_type& member) const {
    void* const scratch = member.team_shmem().get_shmem(scratch_bytes);
#ifdef __CUDA_ARCH__
    __builtin_assume(__isShared(scratch));
#endif
    body(GpuTeam{member.league_rank(), scratch, member});
  }
};

/// Enqueues `body(team)` for each team, which has `threads` on a GPU. On the host, `host_scratch` holds the scratch
/// areas of all teams.
template <class Body>
void parallel_for_teams(const char* label, Stream& stream, int teams, std::size_t scratch_bytes,
                        std::byte* host_scratch, const Body& body, [[maybe_unused]] int threads = 128) {
  const WorkOfTeam<Body> kernel{body, scratch_bytes, host_scratch};
  if constexpr (on_gpu) {
    if (teams == 0) return;
    Kokkos::TeamPolicy<Exec> policy(stream.exec(), teams, threads);
    constexpr int alignment_slack = 16;
    policy.set_scratch_size(0, Kokkos::PerTeam(static_cast<int>(scratch_bytes) + alignment_slack));
    launch_kernel(label, policy, kernel);
  } else {
    parallel_for(label, stream, teams, kernel);
  }
}

}  // namespace millrace::detail
