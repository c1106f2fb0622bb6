#pragma once

#include <memory>
#include <vector>

#include "core/sphere/detail/columns.hpp"
#include "core/sphere/detail/fourier.hpp"
#include "core/sphere/detail/sphere_layout.hpp"

namespace millrace::detail {

/// Holds the Fourier coefficients of a transform, and gets them from the ranks that have their wavenumber to those
/// that have their latitude and back. All calls are collective over the horizontal ranks.
template <class Real>
class FourierStore {
 public:
  virtual ~FourierStore() = default;

  virtual void start_to_latitudes() = 0;
  virtual void finish_to_latitudes(int chunk) = 0;
  virtual void start_to_wavenumbers(int chunk) = 0;
  virtual void finish_to_wavenumbers() = 0;

  FourierBuffers<Real> inputs;
  FourierBuffers<Real> outputs;
  std::vector<PairRange> chunks;  ///< of this rank's pairs

 protected:
  static constexpr const char* region_label = "millrace::sphere::horizontal_transposes";
};

/// Nothing moves: there is one rank, or each reads and writes the others' memory on a node. Null if neither is so.
template <class Real>
std::unique_ptr<FourierStore<Real>> make_fourier_in_place(Stream& stream, const SphereLayout& layout, int input_lanes,
                                                          int output_lanes);

/// Kernels read and write the messages where they lie, so nothing is packed. Each rank's pairs travel in chunks, so
/// that one is on its way while another is computed.
template <class Real>
std::unique_ptr<FourierStore<Real>> make_fourier_messages(Stream& stream, const SphereLayout& layout, int input_lanes,
                                                          int output_lanes);

}  // namespace millrace::detail
