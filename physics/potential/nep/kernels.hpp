#pragma once

#include "core/exec/stream.hpp"
#include "physics/potential/nep/device_model.hpp"
#include "physics/potential/nep/tiling.hpp"

namespace millrace::potential::detail {

/// A Tiling and room for the results, in device memory.
template <class Real>
struct BatchView {
  int tile_count, atom_count;
  const double* site_positions;
  const Tile* tiles;
  const Segment* segments;
  const int *site_of_lane, *site_of_slot, *tile_of_row, *lane_of_atom, *incoming_begin, *incoming_slots;

  Real* pairs;        ///< [row][axis][lane]: first the vector to the neighbour, in the end dU/d(that vector).
  Real* lane_sums;    ///< [tile][AtomSum][lane]
  Real* descriptors;  ///< [tile][descriptor][lane], not scaled; may be null.
  double* atom_sums;  ///< [atom][AtomSum], with the whole force, and the energy without bias and offset.
  double* virials;    ///< [atom][9]; may be null.
};

/// The lanes of a tile: a vector register on a processor, a warp on a GPU.
template <class Real>
int tile_width();

/// Enqueues the filling of the results. Nothing is allocated, and no sum depends on the order of threads.
template <class Real>
void evaluate_batch(Stream& stream, const ModelView<Real>& model, const BatchView<Real>& batch);

}  // namespace millrace::potential::detail
