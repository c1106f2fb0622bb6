#pragma once

#include <memory>

#include "core/sphere/detail/transform_engine.hpp"

namespace millrace::detail {

/// The Legendre products of all wavenumbers in one launch, on a GPU's tensor cores for double precision. Single
/// precision is widened on its way there.
class TensorLegendre {
 public:
  virtual ~TensorLegendre() = default;

  virtual void synthesis() = 0;
  virtual void analysis() = 0;
};

/// Defined in CUDA builds only. Null if the GPU or the grid does not suit.
template <class Real>
std::unique_ptr<TensorLegendre> make_tensor_legendre(Stream& stream, const EngineSetup<Real>& setup);

}  // namespace millrace::detail
