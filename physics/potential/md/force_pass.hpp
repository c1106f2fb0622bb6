#pragma once

#include <Kokkos_Macros.hpp>

#include <memory>
#include <span>

#include "core/particles/neighbor_list.hpp"
#include "physics/potential/md/force_field.hpp"
#include "physics/potential/nep/device_model.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail {

/// One evaluation of a model on a Domain, in one precision.
class ForcePass {
 public:
  /// The models have the domain's types, and its sums the width of an ExactForce. The domain must outlive it.
  static std::unique_ptr<ForcePass> make(internal::Domain& domain, std::span<const NepModel> models,
                                         const ForceSettings& settings);
  virtual ~ForcePass() = default;

  /// Follows a rebuild of the domain.
  virtual void prepare() = 0;
  /// Enqueues the run's forces on the domain's sites, with the exchanges of the halo, and may be part of a Graph. It
  /// counts one more of the Alarms' evaluations, or raises `failed` for a collapse or a force that is not finite.
  virtual void enqueue(DeviceCollectives& ranks) = 0;
  [[nodiscard]] virtual ForceView forces() const = 0;
  /// Enqueues any model with results of its own, and raises no alarm.
  virtual ForceView enqueue_aside(int model) = 0;
};

// What a pass shares with the kernels of tile_kernels.cpp.

/// Consecutive atoms of one type, which go through the kernels in step.
struct AtomTile {
  int first, count, type;
};

/// When staged, an atom's pairs are shared by this many threads on the way back.
inline constexpr int pair_slices = 8;

/// Where a tile keeps what one stage leaves for the next. Each item has one number for each lane.
struct Workspace {
  int rows;     ///< The near pairs fill them from the front, and the others from the back.
  int records;  ///< On a processor: the pairs as it gathers them, and then what it keeps of their distances.
  int moments, q, slopes, q_gradient, energies, slice_sums, real_items;  ///< The pairs' vectors come first.
  int row_types, row_ends, integer_items;                                ///< The pairs' sites come first.
};

template <class Real>
Workspace workspace_of(const ModelView<Real>& model, const internal::ListView& lists);

/// All that the kernels read and write, in device memory.
template <class Real>
struct PassView {
  ModelView<Real> model;
  const Reach* reaches;
  const double* offsets;  ///< eV, for each type, with the bias.
  double closest_square;
  internal::Alarms* alarms;

  const AtomTile* tiles;
  const internal::Site* sites;
  internal::ListView lists;

  Workspace workspace;
  Real* reals;
  int* integers;

  int sum_width;
  double* shared_sums;  ///< For each site an ExactForce, and with `energies` a virial.
  /// With several threads that each take a run of tiles: more sums, to which only the thread of a site's tile adds.
  double* private_sums;
  const int* tile_of_site;
  double* tile_sums;  ///< [tile][ForceSum]
  double* energies;   ///< Of each atom, or null.
};

/// Enqueues the tiles as `runs` runs, each of which takes its tiles through all stages in one workspace that stays in
/// a processor's cache.
template <class Real>
void evaluate_in_runs(Stream& stream, const PassView<Real>& pass, int first_tile, int end_tile, int runs);

/// Enqueues a kernel for each stage, with several threads for each atom. It needs a workspace for each tile.
template <class Real>
void evaluate_in_stages(Stream& stream, const PassView<Real>& pass, int first_tile, int end_tile);

inline constexpr int virial_width = 9;

/// A multiple of 2^-40 eV. Sums of such terms of a virial are exact in any order, up to 8,000 eV.
KOKKOS_FORCEINLINE_FUNCTION double exact_term(double value) { return (value + 0x1.8p12) - 0x1.8p12; }

/// A force whose parts are multiples of fixed powers of two. Sums of such doubles are exact, so threads and ranks may
/// add them in any order and get the same bits. The first three are multiples of 2^-31 eV/Å; for double, three more
/// hold what that leaves. Beyond 4e6 eV/Å sums are merely rounded.
template <class Real>
struct ExactForce {
  static constexpr int part_count = sizeof(Real) == sizeof(double) ? 6 : 3;
  /// A processor adds three parts and a zero at once.
  static constexpr int width = part_count == 3 && !on_gpu ? 4 : part_count;

  double parts[part_count] = {};

  KOKKOS_FORCEINLINE_FUNCTION static double coarse(double value) { return (value + 0x1p22) - 0x1p22; }
  KOKKOS_FORCEINLINE_FUNCTION static double fine(double value) { return (value - coarse(value) + 0x1p-20) - 0x1p-20; }

  KOKKOS_FORCEINLINE_FUNCTION double component(int axis) const {
    if constexpr (part_count == 6) {
      return parts[axis] + parts[3 + axis];
    } else {
      return parts[axis];
    }
  }

  /// Adds a stored sum and leaves zeros there.
  KOKKOS_FORCEINLINE_FUNCTION void take(double* stored) {
    for (int i = 0; i < part_count; ++i) {
      parts[i] += stored[i];
      stored[i] = 0;
    }
  }
};

}  // namespace millrace::potential::detail
