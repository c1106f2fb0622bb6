#pragma once

#include <span>
#include <vector>

#include "physics/potential/nep/model.hpp"

// How the pairs of a batch of frames are laid out for kernels that work on many atoms in step.
//
// A *tile* holds `width` atoms of one type, one in each *lane*. Its pairs form *rows*, with one *slot* for each lane.
// A *segment* is the rows whose neighbours are of one type, so all lanes share their coefficients. A slot holds the
// neighbour's *site*, which is an atom or a periodic image; a slot that is not needed holds the lane's own site.

namespace millrace::potential::detail {

struct Tile {
  int type;
  int first_segment, end_segment;
};

/// Rows from `end_near_row` on are beyond the angular cutoff and ZBL in every lane.
struct Segment {
  int type;
  int first_row, end_near_row, end_row;
};

/// Atoms are numbered through all frames. Lanes are numbered tile * width + lane, and slots row * width + lane.
struct Tiling {
  std::vector<double> site_positions;
  std::vector<Tile> tiles;
  std::vector<Segment> segments;
  std::vector<int> site_of_lane, site_of_slot, tile_of_row;
  std::vector<int> type_of_atom, lane_of_atom;
  /// The slots that hold an atom or its images, ordered by the atom that they belong to.
  std::vector<int> incoming_begin, incoming_slots;
  std::size_t near_pairs = 0;  ///< Those within the angular cutoff or ZBL.
};

/// Refuses frames with elements that the model lacks, or whose pairs at `bytes_per_pair` do not fit in memory.
Tiling tile_pairs(const NepModel& model, std::span<const Frame> frames, int width, double bytes_per_pair);

}  // namespace millrace::potential::detail
