#pragma once

#include <memory>
#include <stdexcept>
#include <vector>

#include "core/exec/memory.hpp"
#include "core/sphere/columns.hpp"
#include "core/sphere/detail/fourier.hpp"
#include "core/sphere/sphere.hpp"

namespace millrace::internal {

/// What all transforms on a sphere share. Copies share the memory.
template <class Real>
struct HarmonicTables {
  HarmonicTables(Stream& stream, Sphere on);

  Sphere sphere;
  DeviceView<Real**> legendre;  ///< [row of this rank's wavenumber set][pair], in the north; padding rows are zero
  DeviceView<LatitudePair<Real>*> latitudes;  ///< of this rank's pairs
  /// For each row of `legendre`, the pairs from the pole on where it is zero, and so are all lower degrees.
  std::vector<int> polar_pairs;
};

enum class TransformMethod {
  staged,  ///< batched GEMM, library FFTs and a column kernel, one after another; on any back end
  tiled,   ///< the same with kernels of our own, which need fewer launches and passes through a GPU's memory
  packed,  ///< vector kernels that take a pair of latitudes through FFT, columns and FFT in cache; on the host
};

inline constexpr TransformMethod fastest_transform = on_gpu ? TransformMethod::tiled : TransformMethod::packed;

/// This rank's part of the fields that go one way.
template <class Real>
struct TransformSide {
  int fields = 0;
  Real* spectral = nullptr;  ///< [row][real, imaginary][lane]
  FourierBuffers<Real> fourier;
  PairedGrid<Real> grid;  ///< without data if the engine never stores whole rows
};

template <class Real>
struct EngineSetup {
  HarmonicTables<Real> tables;
  TransformSide<Real> inputs;
  TransformSide<Real> outputs;
  std::vector<PairRange> chunks;  ///< of this rank's pairs
};

/// The arithmetic of a transform on one rank. Every call enqueues on the stream that the engine was made for.
template <class Real>
class TransformEngine {
 public:
  virtual ~TransformEngine() = default;

  virtual void legendre_synthesis() = 0;
  virtual void fourier_synthesis(int chunk) = 0;
  virtual void fourier_analysis(int chunk) = 0;
  /// Fourier synthesis, the kernel and Fourier analysis in one, for an engine that was given no grid to store.
  virtual void through_grid(int /*chunk*/, const ColumnKernel<Real>& /*kernel*/) {
    throw std::logic_error("this transform goes through a stored grid");
  }
  virtual void legendre_analysis() = 0;
};

template <class Real>
std::unique_ptr<TransformEngine<Real>> make_staged_engine(Stream& stream, const EngineSetup<Real>& setup);

template <class Real>
std::unique_ptr<TransformEngine<Real>> make_tiled_engine(Stream& stream, const EngineSetup<Real>& setup);

/// Defined in host builds only.
template <class Real>
std::unique_ptr<TransformEngine<Real>> make_packed_engine(Stream& stream, const EngineSetup<Real>& setup);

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

}  // namespace millrace::internal
