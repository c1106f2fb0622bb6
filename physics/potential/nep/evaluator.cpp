#include "physics/potential/nep/evaluator.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "core/exec/device_array.hpp"
#include "core/exec/parallel.hpp"
#include "core/exec/region.hpp"
#include "physics/potential/nep/pair_terms.hpp"
#include "physics/potential/nep/tiling.hpp"

namespace millrace::potential::detail {

/// The results of a batch.
template <class Real>
struct BatchOutput : PackedArrays {
  BatchOutput() = default;
  BatchOutput(const TileCounts& counts, Extras extras, int descriptor_count, std::byte* start) : PackedArrays{start} {
    place(atom_sums, counts.atoms, atom_sum_count);
    if (extras.virials) place(virials, counts.atoms, 9);
    if (extras.descriptors) place(descriptors, counts.tiles, descriptor_count * lanes_in_tile<Real>);
  }

  double* atom_sums = nullptr;  ///< [atom][AtomSum], with the whole force, and the energy without bias and offset.
  double* virials = nullptr;    ///< [atom][9]; may be null.
  Real* descriptors = nullptr;  ///< [tile][descriptor][lane], not scaled; may be null.
};

/// The tiles and sites of a batch, and the room that its kernels write to.
template <class Real>
struct BatchView : TileCounts, TileView {
  BatchView(const TileCounts& counts, std::byte* start) : TileCounts(counts), TileView(counts, start) {
    place(site_positions, sites, 3);
    place(site_of_lane, tiles, lanes_in_tile<Real>);
    place(site_of_slot, rows, lanes_in_tile<Real>);
  }

  double* site_positions;
  int *site_of_lane, *site_of_slot;

  Real* vectors = nullptr;    ///< [row][axis][lane]: first to the neighbour, in the end dU/d(that vector).
  Real* lane_sums = nullptr;  ///< [tile][AtomSum][lane]
  BatchOutput<Real> output{};
};

/// Takes the atoms of one Pack from their neighbours' positions to their energies and the gradients of all their pairs.
/// It has room for harmonics up to degree L.
template <class Real, int L>
class AtomPack {
 public:
  KOKKOS_FUNCTION AtomPack(const ModelView<Real>& model, const BatchView<Real>& batch, int tile, int first_lane)
      : model_(model), batch_(batch), tile_(batch.tile[tile]), tile_index_(tile), first_lane_(first_lane) {}

  KOKKOS_FUNCTION void evaluate() {
    for (int n = 0; n < model_.radial.n_count; ++n) q_[n] = Pack{};
    for (int i = 0; i < model_.angular.groups * model_.angular.group_size * harmonics; ++i) moments_[i] = Pack{};
    for (int s = tile_.first_segment; s < tile_.end_segment; ++s) {
      const Segment& segment = batch_.segment[s];
      store_vectors(segment);
      terms(segment).add_radial_terms(segment.first_row, segment.end_row, {q_});
      terms(segment).add_moments(segment.first_row, segment.end_near_row, {moments_});
    }

    Pack sums[atom_sum_count] = {};
    sums[energy_sum] = AtomTerms<Real, L, 1>{model_, tile_.type, {moments_}, {q_}, {slopes_}, {q_gradient_}}.evaluate();
    if (batch_.output.descriptors != nullptr) store_rows(batch_.output.descriptors, q_, model_.descriptors);

    for (int s = tile_.first_segment; s < tile_.end_segment; ++s) {
      const Segment& segment = batch_.segment[s];
      const int bounds[3] = {segment.first_row, segment.end_near_row, segment.end_row};
      for (int part = 0; part < 2; ++part) {
        terms(segment).store_gradients(bounds[part], bounds[part + 1], part == 0, {q_gradient_}, {moments_}, sums);
      }
    }
    store_rows(batch_.lane_sums, sums, atom_sum_count);
  }

 private:
  using Pack = internal::Pack<Real>;
  static constexpr int lanes = internal::pack_width<Real>;
  static constexpr std::int64_t width = lanes_in_tile<Real>;
  static constexpr int harmonics = harmonic_count<L>;
  static constexpr int most_n = NepArchitecture::highest_n_max + 1;
  static constexpr int most_descriptors = most_n * (1 + L + higher_term_count);

  KOKKOS_FORCEINLINE_FUNCTION PairTerms<Real, L, 1> terms(const Segment& segment) const {
    return {model_, tile_.type, batch_.vectors + first_lane_, &segment.type, 0};
  }

  KOKKOS_FORCEINLINE_FUNCTION void store_rows(Real* target, const Pack* values, int count) const {
    for (int i = 0; i < count; ++i) {
      internal::store_pack(target + (std::int64_t{tile_index_} * count + i) * width + first_lane_, values[i]);
    }
  }

  /// An empty slot gets a vector beyond any cutoff, for which every term is exactly zero.
  KOKKOS_FUNCTION void store_vectors(const Segment& segment) const {
    for (int lane = 0; lane < lanes; ++lane) {
      const std::int64_t own = batch_.site_of_lane[tile_index_ * width + first_lane_ + lane];
      const double* const center = batch_.site_positions + 3 * own;
      const double x = center[0], y = center[1], z = center[2];
      for (int row = segment.first_row; row < segment.end_row; ++row) {
        const std::int64_t site = batch_.site_of_slot[row * width + first_lane_ + lane];
        const double* const neighbor = batch_.site_positions + 3 * site;
        Real* const target = batch_.vectors + 3 * width * row + first_lane_ + lane;
        target[0] = static_cast<Real>(neighbor[0] - x + (site == own) * absent_distance);
        target[width] = static_cast<Real>(neighbor[1] - y);
        target[2 * width] = static_cast<Real>(neighbor[2] - z);
      }
    }
  }

  Pack moments_[(most_n + largest_group) * harmonics];
  Pack q_[most_descriptors], q_gradient_[most_descriptors + neuron_group], slopes_[NepArchitecture::most_neurons];
  const ModelView<Real>& model_;
  const BatchView<Real>& batch_;
  Tile tile_;
  int tile_index_, first_lane_;
};

namespace {

using internal::DeviceArray;

template <class Real, int L>
void evaluate_tiles(Stream& stream, const ModelView<Real>& model, const BatchView<Real>& batch) {
  constexpr int lanes = internal::pack_width<Real>, packs = lanes_in_tile<Real> / lanes;
  parallel_for(
      "millrace::potential::evaluate_tiles", stream, std::int64_t{batch.tiles} * packs,
      KOKKOS_LAMBDA(std::int64_t pack) {
        AtomPack<Real, L>(model, batch, static_cast<int>(pack / packs), static_cast<int>(pack % packs) * lanes)
            .evaluate();
      });
}

/// Each atom collects from the pairs that point at it, so no two threads add to one number.
template <class Real>
void sum_forces(Stream& stream, const BatchView<Real>& batch) {
  parallel_for(
      "millrace::potential::sum_forces", stream, batch.atoms, KOKKOS_LAMBDA(std::int64_t atom) {
        const int lane = batch.lane_of_atom[atom];
        double sums[atom_sum_count];
        for (int i = 0; i < atom_sum_count; ++i) sums[i] = lane_element(batch.lane_sums, atom_sum_count, lane, i);
        for (int pair = batch.incoming_begin[atom]; pair < batch.incoming_begin[atom + 1]; ++pair) {
          const int slot = batch.incoming_slots[pair];
          for (int axis = 0; axis < 3; ++axis) sums[force_sum + axis] -= lane_element(batch.vectors, 3, slot, axis);
        }
        for (int i = 0; i < atom_sum_count; ++i) batch.output.atom_sums[atom * atom_sum_count + i] = sums[i];
      });
}

template <class Real>
void sum_virials(Stream& stream, const BatchView<Real>& batch) {
  parallel_for(
      "millrace::potential::sum_virials", stream, batch.atoms, KOKKOS_LAMBDA(std::int64_t atom) {
        constexpr int width = lanes_in_tile<Real>;
        double virial[9] = {};
        for (int pair = batch.incoming_begin[atom]; pair < batch.incoming_begin[atom + 1]; ++pair) {
          const int slot = batch.incoming_slots[pair];
          const std::int64_t to = batch.site_of_slot[slot];
          const std::int64_t from = batch.site_of_lane[batch.tile_of_row[slot / width] * width + slot % width];
          for (int a = 0; a < 3; ++a) {
            const double apart = batch.site_positions[3 * to + a] - batch.site_positions[3 * from + a];
            for (int b = 0; b < 3; ++b) virial[3 * a + b] -= apart * lane_element(batch.vectors, 3, slot, b);
          }
        }
        for (int i = 0; i < 9; ++i) batch.output.virials[9 * atom + i] = virial[i];
      });
}

/// Nothing is allocated, and no sum depends on the order of threads.
template <class Real>
void evaluate_batch(Stream& stream, const ModelView<Real>& model, const BatchView<Real>& batch) {
  if (model.l_max <= 4) {
    evaluate_tiles<Real, 4>(stream, model, batch);
  } else {
    evaluate_tiles<Real, NepArchitecture::highest_l_max>(stream, model, batch);
  }
  sum_forces(stream, batch);
  if (batch.output.virials != nullptr) sum_virials(stream, batch);
}

/// Room for PackedArrays on both sides of a copy.
struct Mirror {
  DeviceArray<std::byte, Buffer::pinned> pinned{"millrace::potential::pinned_batch"};
  DeviceArray<std::byte> device{"millrace::potential::batch"};
};

/// What a batch has for itself while it is under way.
template <class Real>
struct Batch {
  std::vector<int> atoms_of_frame, type_of_atom, lane_of_atom;
  Mirror input, output;
  BatchOutput<Real> results;  ///< In pinned memory.
  Event uploaded, evaluated, downloaded;
};

}  // namespace

template <class Real>
struct NepEvaluator<Real>::Impl {
  Impl(Stream& compute, const NepModel& source) : stream(compute), model(source), device_model(compute, source) {
    model.energy_offsets.resize(model.architecture.elements.size());
  }

  Tiling tile(std::span<const Frame> frames, double skin = 0) const {
    const Region region("millrace::potential::find_pairs");
    std::vector<const Frame*> pointers;
    for (const Frame& frame : frames) pointers.push_back(&frame);
    // Two copies of the indices at a time, and gradients, with half as many slots again as pairs.
    constexpr double bytes_per_pair = 20 + (on_gpu ? 0 : 4.5 * sizeof(Real));
    return tile_pairs(model, pointers, TilingFor::prediction, lanes_in_tile<Real>, bytes_per_pair, skin);
  }

  /// Frees the tiling's arrays before the device's copy takes memory.
  BatchView<Real> upload(Tiling tiling, Batch<Real>& batch) {
    const Region region("millrace::potential::upload_pairs", uploads, Work::copy());
    const TileCounts counts = tiling.counts;
    batch.type_of_atom = std::move(tiling.type_of_atom);
    batch.lane_of_atom = tiling.lane_of_atom;
    const std::size_t bytes = BatchView<Real>(counts, nullptr).bytes;
    const BatchView<Real> pinned(counts, batch.input.pinned.reserve(bytes));
    move_into(pinned.site_positions, tiling.site_positions);
    move_into(pinned.site_of_lane, tiling.site_of_lane);
    move_into(pinned.site_of_slot, tiling.site_of_slot);
    pinned.take_from(tiling);
    tiling = {};
    const BatchView<Real> view(counts, batch.input.device.reserve(bytes));
    uploads.copy_bytes(view.memory, pinned.memory, bytes);
    uploads.record(batch.uploaded);
    return view;
  }

  void make_room(BatchView<Real>& view, Extras extras, Batch<Real>& batch) {
    constexpr std::size_t width = lanes_in_tile<Real>;
    const std::size_t vector_count = 3 * width * view.rows, sum_count = atom_sum_count * width * view.tiles;
    if (!vectors.holds(vector_count) || !lane_sums.holds(sum_count)) stream.fence();  // Batches share these.
    view.vectors = vectors.reserve(vector_count);
    view.lane_sums = lane_sums.reserve(sum_count);
    const int descriptors = device_model.view().descriptors;
    const std::size_t bytes = BatchOutput<Real>(view, extras, descriptors, nullptr).bytes;
    view.output = BatchOutput<Real>(view, extras, descriptors, batch.output.device.reserve(bytes));
    batch.results = BatchOutput<Real>(view, extras, descriptors, batch.output.pinned.reserve(bytes));
  }

  void add_atom(Prediction& prediction, const double* sums, int type) const {
    const double offset = model.energy_offsets[type] - model.parameters[model.architecture.bias()];
    prediction.energies.push_back(sums[energy_sum] + offset);
    prediction.energy += prediction.energies.back();
    prediction.forces.insert(prediction.forces.end(), sums + force_sum, sums + force_sum + 3);
    constexpr int component[9] = {0, 3, 5, 3, 1, 4, 5, 4, 2};
    for (int i = 0; i < 9; ++i) prediction.virial[i] += sums[virial_sum + component[i]];
  }

  void add_descriptor(Prediction& prediction, const Real* tiled, std::size_t lane) const {
    const std::size_t width = lanes_in_tile<Real>, count = model.scaler.size();
    for (std::size_t d = 0; d < count; ++d) {
      prediction.descriptors.push_back(model.scaler[d] * tiled[(lane / width * count + d) * width + lane % width]);
    }
  }

  void enqueue(BatchView<Real> view, Extras extras, Batch<Real>& batch) {
    make_room(view, extras, batch);
    stream.wait(batch.uploaded);
    {
      const Work work = device_model.work(view.atoms, view.pairs, view.near_pairs);
      const Region region("millrace::potential::evaluate", stream, work);
      evaluate_batch(stream, device_model.view(), view);
    }
    stream.record(batch.evaluated);
    downloads.wait(batch.evaluated);
    downloads.copy_bytes(batch.results.memory, view.output.memory, view.output.bytes);
    downloads.record(batch.downloaded);
  }

  std::vector<Prediction> unpack(Batch<Real>& batch) const {
    batch.downloaded.wait();
    const BatchOutput<Real>& results = batch.results;
    std::vector<Prediction> predictions;
    std::size_t atom = 0;
    for (const int atoms : batch.atoms_of_frame) {
      Prediction& prediction = predictions.emplace_back();
      const std::size_t end = atom + atoms;
      if (results.virials) prediction.virials.assign(results.virials + 9 * atom, results.virials + 9 * end);
      for (; atom < end; ++atom) {
        add_atom(prediction, &results.atom_sums[atom_sum_count * atom], batch.type_of_atom[atom]);
        if (results.descriptors) add_descriptor(prediction, results.descriptors, batch.lane_of_atom[atom]);
      }
    }
    return predictions;
  }

  Stream& stream;
  NepModel model;
  DeviceModel<Real> device_model;
  DeviceArray<Real> vectors{"millrace::potential::pairs"};
  DeviceArray<Real> lane_sums{"millrace::potential::lane_sums"};
  std::array<Batch<Real>, 2> batches;
  std::size_t submitted = 0, collected = 0;
  Batch<Real> kept;
  BatchView<Real> kept_view{{}, nullptr};
  // Last, so that all work has ended before any memory is freed.
  Stream uploads{"millrace::potential::upload"};
  Stream downloads{"millrace::potential::download"};
};

template <class Real>
NepEvaluator<Real>::NepEvaluator(Stream& stream, const NepModel& model)
    : impl_(std::make_unique<Impl>(stream, model)) {}

template <class Real>
NepEvaluator<Real>::~NepEvaluator() = default;

template <class Real>
void NepEvaluator<Real>::submit(std::span<const Frame> frames, Extras extras) {
  if (impl_->submitted == impl_->collected + impl_->batches.size())
    throw std::logic_error("a third batch was submitted");
  Batch<Real>& batch = impl_->batches[impl_->submitted % impl_->batches.size()];
  batch.atoms_of_frame.clear();
  for (const Frame& frame : frames) batch.atoms_of_frame.push_back(frame.atoms());
  if (!frames.empty()) impl_->enqueue(impl_->upload(impl_->tile(frames), batch), extras, batch);
  ++impl_->submitted;
}

template <class Real>
std::vector<Prediction> NepEvaluator<Real>::collect() {
  if (impl_->collected == impl_->submitted) throw std::logic_error("no batch is under way");
  return impl_->unpack(impl_->batches[impl_->collected++ % impl_->batches.size()]);
}

template <class Real>
std::vector<Prediction> NepEvaluator<Real>::evaluate(std::span<const Frame> frames, Extras extras) {
  while (impl_->collected < impl_->submitted) collect();  // what a call that threw has left
  std::vector<Prediction> predictions;
  predictions.reserve(frames.size());
  const auto collect_one = [&] { std::ranges::move(collect(), std::back_inserter(predictions)); };
  for (bool is_first = true; is_first || !frames.empty(); is_first = false) {
    std::size_t count = 0;
    for (int atoms = 0; count < frames.size() && atoms < atoms_per_batch; ++count) atoms += frames[count].atoms();
    submit(frames.first(count), extras);
    frames = frames.subspan(count);
    if (!is_first) collect_one();
  }
  collect_one();
  return predictions;
}

template <class Real>
Sites NepEvaluator<Real>::keep_pairs(const Frame& frame, double skin) {
  Tiling tiling = impl_->tile({&frame, 1}, skin);
  Sites sites{tiling.site_positions, std::move(tiling.atom_of_site)};
  impl_->kept.atoms_of_frame = {frame.atoms()};
  impl_->kept_view = impl_->upload(std::move(tiling), impl_->kept);
  return sites;
}

template <class Real>
Prediction NepEvaluator<Real>::evaluate_kept(std::span<const double> site_positions, Extras extras) {
  impl_->stream.wait(impl_->kept.uploaded);
  impl_->stream.copy_bytes(impl_->kept_view.site_positions, site_positions.data(), site_positions.size_bytes());
  impl_->enqueue(impl_->kept_view, extras, impl_->kept);
  return std::move(impl_->unpack(impl_->kept).front());
}

template class NepEvaluator<float>;
template class NepEvaluator<double>;

}  // namespace millrace::potential::detail
