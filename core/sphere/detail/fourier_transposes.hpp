#pragma once

#include <vector>

#include "core/comm/exchange.hpp"
#include "core/exec/memory.hpp"
#include "core/sphere/detail/columns.hpp"
#include "core/sphere/detail/fourier.hpp"
#include "core/sphere/detail/sphere_layout.hpp"

namespace millrace::detail {

/// Holds the Fourier coefficients of a transform, and moves them between the ranks that have their wavenumber and
/// those that have their latitude. Kernels read and write the messages where they lie, so nothing is packed. Each
/// rank's pairs travel in chunks, so that one is on its way while another is computed.
template <class Real>
class FourierTransposes {
 public:
  /// Collective over the horizontal ranks.
  FourierTransposes(Stream& stream, const SphereLayout& layout, int input_lanes, int output_lanes);

  const FourierBuffers<Real>& inputs() const { return inputs_.buffers; }
  const FourierBuffers<Real>& outputs() const { return outputs_.buffers; }
  const std::vector<PairRange>& chunks() const { return chunks_; }

  void start_to_latitudes(Stream& stream);
  void finish_to_latitudes(Stream& stream, int chunk);
  void start_to_wavenumbers(Stream& stream, int chunk);
  void finish_to_wavenumbers(Stream& stream);

 private:
  struct Direction {
    DeviceView<Real*> slots;
    DeviceView<FourierPlace<Real>*> places;
    FourierBuffers<Real> buffers;
    std::vector<Exchange> exchanges;  // one for each chunk; none on one rank
  };

  void allocate(Stream& stream, const SphereLayout& layout, int lanes, Direction& direction);
  void connect(const SphereLayout& layout, bool to_latitudes, Direction& direction);

  std::vector<PairRange> chunks_;
  Direction inputs_;
  Direction outputs_;
};

}  // namespace millrace::detail
