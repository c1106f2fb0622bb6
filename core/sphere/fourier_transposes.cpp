#include "core/sphere/detail/fourier_transposes.hpp"

#include <algorithm>

#include "core/profile/profile.hpp"

namespace millrace::detail {
namespace {

constexpr const char* transpose_region = "millrace::sphere::horizontal_transposes";

int chunk_count(const SphereLayout& layout) {
  // A vertical transpose needs all pairs at once.
  if (layout.horizontal().size() == 1 || layout.vertical().size() > 1) return 1;
  constexpr int smallest_chunk = 8;
  return layout.pair_parts.size(0) >= 2 * smallest_chunk ? 2 : 1;
}

PairRange chunk_of(const SphereLayout& layout, int rank, int chunk) {
  const Partition chunks = Partition::even(layout.pair_parts.size(rank), chunk_count(layout));
  return {static_cast<int>(chunks.begin(chunk)), static_cast<int>(chunks.size(chunk))};
}

std::int64_t set_size(const SphereLayout& layout, int rank) {
  return static_cast<std::int64_t>(layout.wavenumber_sets[rank].size());
}

}  // namespace

template <class Real>
FourierTransposes<Real>::FourierTransposes(Stream& stream, const SphereLayout& layout, int input_lanes,
                                           int output_lanes) {
  for (int chunk = 0; chunk < chunk_count(layout); ++chunk) {
    chunks_.push_back(chunk_of(layout, layout.horizontal().rank(), chunk));
  }
  if (layout.horizontal().size() == 1) {
    // With no messages to keep compact, outputs replace inputs, which halves what the cache must hold.
    allocate(stream, layout, std::max(input_lanes, output_lanes), inputs_);
    outputs_.buffers = inputs_.buffers;
    inputs_.buffers.lanes = input_lanes;
    outputs_.buffers.lanes = output_lanes;
    return;
  }
  allocate(stream, layout, input_lanes, inputs_);
  allocate(stream, layout, output_lanes, outputs_);
  if (input_lanes > 0) connect(layout, true, inputs_);
  if (output_lanes > 0) connect(layout, false, outputs_);
}

// The Legendre side comes first, then [own pairs][the peer's wavenumbers] for each peer.
template <class Real>
void FourierTransposes<Real>::allocate(Stream& stream, const SphereLayout& layout, int lanes, Direction& direction) {
  const int self = layout.horizontal().rank();
  const int wavenumbers = layout.grid.truncation() + 1;
  const std::int64_t slot = 4 * std::int64_t{lanes};
  const std::int64_t own = set_size(layout, self);
  direction.slots = zeros<Real*>("millrace::sphere::fourier",
                                 (layout.all_pairs() * own + layout.own_pairs() * (wavenumbers - own)) * slot);
  std::vector<FourierPlace<Real>> places(wavenumbers);
  Real* next_message = direction.slots.data() + layout.all_pairs() * own * slot;
  for (int rank = 0; rank < layout.horizontal().size(); ++rank) {
    const std::int64_t pair_stride = set_size(layout, rank) * slot;
    Real* first = rank == self ? direction.slots.data() + layout.first_pair() * pair_stride : next_message;
    if (rank != self) next_message += layout.own_pairs() * pair_stride;
    for (const int m : layout.wavenumber_sets[rank]) {
      places[m] = {first, pair_stride};
      first += slot;
    }
  }
  direction.places = to_device(stream, "millrace::sphere::fourier_places", places);
  direction.buffers = {direction.slots.data(), own * slot, direction.places.data(), lanes, 2 * lanes};
}

template <class Real>
void FourierTransposes<Real>::connect(const SphereLayout& layout, bool to_latitudes, Direction& direction) {
  const int self = layout.horizontal().rank();
  const FourierBuffers<Real>& buffers = direction.buffers;
  const auto rows_of = [](int peer, Real* first_row, std::int64_t pair_stride, PairRange pairs) {
    return Message{peer, first_row + pairs.first * pair_stride, pairs.count * pair_stride * sizeof(Real)};
  };
  for (int chunk = 0; chunk < static_cast<int>(chunks_.size()); ++chunk) {
    std::vector<Message> legendre_side;
    std::vector<Message> row_side;
    Real* next_message = buffers.legendre_side + layout.all_pairs() * buffers.legendre_pair_stride;
    for (int peer = 0; peer < layout.horizontal().size(); ++peer) {
      if (peer == self) continue;
      legendre_side.push_back(
          rows_of(peer, buffers.legendre_side + layout.pair_parts.begin(peer) * buffers.legendre_pair_stride,
                  buffers.legendre_pair_stride, chunk_of(layout, peer, chunk)));
      const std::int64_t pair_stride = set_size(layout, peer) * 4 * buffers.lanes;
      row_side.push_back(rows_of(peer, next_message, pair_stride, chunks_[chunk]));
      next_message += layout.own_pairs() * pair_stride;
    }
    if (to_latitudes) {
      direction.exchanges.emplace_back(layout.horizontal(), legendre_side, row_side, "the transpose to latitudes");
    } else {
      direction.exchanges.emplace_back(layout.horizontal(), row_side, legendre_side, "the transpose to wavenumbers");
    }
  }
}

template <class Real>
void FourierTransposes<Real>::start_to_latitudes(Stream& stream) {
  for (Exchange& exchange : inputs_.exchanges) {
    const Region region(transpose_region, stream);
    exchange.start(stream);
  }
}

template <class Real>
void FourierTransposes<Real>::finish_to_latitudes(Stream& stream, int chunk) {
  if (inputs_.exchanges.empty()) return;
  const Region region(transpose_region, stream);
  inputs_.exchanges[chunk].finish(stream);
}

template <class Real>
void FourierTransposes<Real>::start_to_wavenumbers(Stream& stream, int chunk) {
  if (outputs_.exchanges.empty()) return;
  const Region region(transpose_region, stream);
  outputs_.exchanges[chunk].start(stream);
}

template <class Real>
void FourierTransposes<Real>::finish_to_wavenumbers(Stream& stream) {
  for (Exchange& exchange : outputs_.exchanges) {
    const Region region(transpose_region, stream);
    exchange.finish(stream);
  }
}

template class FourierTransposes<float>;
template class FourierTransposes<double>;

}  // namespace millrace::detail
