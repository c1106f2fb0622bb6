#pragma once

#include <numeric>

namespace millrace::bnn::detail {

/// What one of several workers does of an ensemble. The workers are ranks, or the GPUs of one rank.
///
/// Neighbouring workers form a team that has each member once, and the teams split each batch. Teams are as large as
/// they can be while all workers have equally many members.
struct Share {
  Share(int all_members, int workers, int worker)
      : team_size(std::gcd(all_members, workers)),
        teams(workers / team_size),
        team(worker / team_size),
        members(all_members / team_size),
        first_member(worker % team_size * members) {}

  bool leads() const { return first_member == 0; }
  /// The team's part of a batch of `count` images.
  int first_image(int count) const { return bound(count, team); }
  int images(int count) const { return bound(count, team + 1) - bound(count, team); }
  /// The most that any team gets of such a batch, or of a smaller one.
  int most_images(int count) const { return bound(count, 1); }

  int team_size;
  int teams;
  int team;
  int members;
  int first_member;

 private:
  int bound(long long count, int before) const { return static_cast<int>((count * before + teams - 1) / teams); }
};

}  // namespace millrace::bnn::detail
