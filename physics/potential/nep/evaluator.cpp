#include "physics/potential/nep/evaluator.hpp"

#include "core/exec/detail/device_array.hpp"
#include "core/profile/profile.hpp"
#include "physics/potential/nep/kernels.hpp"

namespace millrace::potential::detail {
namespace {

using millrace::detail::DeviceArray;

/// Enough to occupy the device; on a processor, few enough that their pairs stay in cache.
constexpr std::size_t atoms_per_batch = on_gpu ? 131072 : 4096;

}  // namespace

template <class Real>
struct NepEvaluator<Real>::Impl {
  Impl(Stream& compute, const NepModel& source) : stream(compute), model(source), device_model(compute, source) {
    model.energy_offsets.resize(model.architecture.elements.size());
  }

  Tiling tile(std::span<const Frame> frames) const {
    const Region region("millrace::potential::find_pairs");
    // Indices on the host and the device, and gradients, with half as many slots again as pairs.
    constexpr double bytes_per_pair = 20 + (on_gpu ? 0 : 4.5 * sizeof(Real));
    return tile_pairs(model, frames, tile_width<Real>(), bytes_per_pair);
  }

  /// Waits, and frees the host's copy of the largest arrays.
  BatchView<Real> upload(Tiling& tiling, Extras extras) {
    const Region region("millrace::potential::upload_pairs", stream, Work::copy());
    const std::size_t atoms = tiling.lane_of_atom.size(), lanes = tiling.site_of_lane.size();
    const BatchView<Real> batch{
        .tile_count = static_cast<int>(tiling.tiles.size()),
        .atom_count = static_cast<int>(atoms),
        .site_positions = site_positions.upload(stream, tiling.site_positions),
        .tiles = tiles.upload(stream, tiling.tiles),
        .segments = segments.upload(stream, tiling.segments),
        .site_of_lane = site_of_lane.upload(stream, tiling.site_of_lane),
        .site_of_slot = site_of_slot.upload(stream, tiling.site_of_slot),
        .tile_of_row = tile_of_row.upload(stream, tiling.tile_of_row),
        .lane_of_atom = lane_of_atom.upload(stream, tiling.lane_of_atom),
        .incoming_begin = incoming_begin.upload(stream, tiling.incoming_begin),
        .incoming_slots = incoming_slots.upload(stream, tiling.incoming_slots),
        .pairs = pairs.reserve(3 * tiling.site_of_slot.size()),
        .lane_sums = lane_sums.reserve(atom_sum_count * lanes),
        .descriptors = extras.descriptors ? descriptors.reserve(model.scaler.size() * lanes) : nullptr,
        .atom_sums = atom_sums.reserve(atom_sum_count * atoms),
        .virials = extras.virials ? virials.reserve(9 * atoms) : nullptr};
    stream.fence();
    tiling.site_of_slot = std::vector<int>();
    tiling.incoming_slots = std::vector<int>();
    return batch;
  }

  void add_atom(Prediction& prediction, const double* sums, int type) const {
    const double offset = model.energy_offsets[type] - model.parameters[model.architecture.bias()];
    prediction.energies.push_back(sums[energy_sum] + offset);
    prediction.energy += prediction.energies.back();
    prediction.forces.insert(prediction.forces.end(), sums + force_sum, sums + force_sum + 3);
    constexpr int component[9] = {0, 3, 5, 3, 1, 4, 5, 4, 2};
    for (int i = 0; i < 9; ++i) prediction.virial[i] += sums[virial_sum + component[i]];
  }

  void add_descriptor(Prediction& prediction, const std::vector<Real>& tiled, std::size_t lane) const {
    const std::size_t width = tile_width<Real>(), count = model.scaler.size();
    for (std::size_t d = 0; d < count; ++d) {
      prediction.descriptors.push_back(model.scaler[d] * tiled[(lane / width * count + d) * width + lane % width]);
    }
  }

  void evaluate(std::span<const Frame> frames, Extras extras, std::vector<Prediction>& predictions) {
    Tiling tiling = tile(frames);
    const Work work = device_model.work(tiling.lane_of_atom.size(), tiling.incoming_slots.size(), tiling.near_pairs);
    const BatchView<Real> batch = upload(tiling, extras);
    {
      const Region region("millrace::potential::evaluate", stream, work);
      evaluate_batch(stream, device_model.view(), batch);
    }
    const std::size_t atoms = batch.atom_count;
    const std::vector<double> sums = atom_sums.download(stream, atom_sum_count * atoms);
    const std::vector<double> tensors = virials.download(stream, extras.virials ? 9 * atoms : 0);
    const std::vector<Real> tiled =
        descriptors.download(stream, extras.descriptors ? model.scaler.size() * tiling.site_of_lane.size() : 0);
    std::size_t atom = 0;
    for (const Frame& frame : frames) {
      Prediction& prediction = predictions.emplace_back();
      const std::size_t end = atom + frame.elements.size();
      if (extras.virials) prediction.virials.assign(tensors.data() + 9 * atom, tensors.data() + 9 * end);
      for (; atom < end; ++atom) {
        add_atom(prediction, &sums[atom_sum_count * atom], tiling.type_of_atom[atom]);
        if (extras.descriptors) add_descriptor(prediction, tiled, tiling.lane_of_atom[atom]);
      }
    }
  }

  Stream& stream;
  NepModel model;
  DeviceModel<Real> device_model;
  DeviceArray<double> site_positions{"millrace::potential::site_positions"};
  DeviceArray<Tile> tiles{"millrace::potential::tiles"};
  DeviceArray<Segment> segments{"millrace::potential::segments"};
  DeviceArray<int> site_of_lane{"millrace::potential::site_of_lane"};
  DeviceArray<int> site_of_slot{"millrace::potential::site_of_slot"};
  DeviceArray<int> tile_of_row{"millrace::potential::tile_of_row"};
  DeviceArray<int> lane_of_atom{"millrace::potential::lane_of_atom"};
  DeviceArray<int> incoming_begin{"millrace::potential::incoming_begin"};
  DeviceArray<int> incoming_slots{"millrace::potential::incoming_slots"};
  DeviceArray<Real> pairs{"millrace::potential::pairs"};
  DeviceArray<Real> lane_sums{"millrace::potential::lane_sums"};
  DeviceArray<Real> descriptors{"millrace::potential::descriptors"};
  DeviceArray<double> atom_sums{"millrace::potential::atom_sums"};
  DeviceArray<double> virials{"millrace::potential::virials"};
};

template <class Real>
NepEvaluator<Real>::NepEvaluator(Stream& stream, const NepModel& model)
    : impl_(std::make_unique<Impl>(stream, model)) {}

template <class Real>
NepEvaluator<Real>::~NepEvaluator() = default;

template <class Real>
std::vector<Prediction> NepEvaluator<Real>::evaluate(std::span<const Frame> frames, Extras extras) {
  std::vector<Prediction> predictions;
  predictions.reserve(frames.size());
  while (!frames.empty()) {
    std::size_t count = 0;
    for (std::size_t atoms = 0; count < frames.size() && atoms < atoms_per_batch; ++count) {
      atoms += frames[count].elements.size();
    }
    impl_->evaluate(frames.first(count), extras, predictions);
    frames = frames.subspan(count);
  }
  return predictions;
}

template class NepEvaluator<float>;
template class NepEvaluator<double>;

}  // namespace millrace::potential::detail
