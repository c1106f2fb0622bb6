#pragma once

#include <vector>

#include "core/exec/teams.hpp"
#include "core/sphere/pseudo_spectral.hpp"
#include "physics/atmosphere/dynamics/field_order.hpp"
#include "physics/atmosphere/dynamics/harmonic_factors.hpp"

namespace millrace::atmosphere::detail {

using internal::Columns;
using internal::Complex;
using internal::Lanes;
using internal::Pack;
using internal::PseudoSpectral;
using internal::SpectralStack;
using internal::TransformMethod;

/// Some layers of a field at one harmonic.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Complex<Pack<Real>> load(SpectralStack<Real> stack, int row, int field, Lanes<Real> k) {
  return {k.load(stack.re(row) + field), k.load(stack.im(row) + field)};
}

/// Fewer lanes than a Pack has, in halves, quarters and so on. A loop over them would become a call of memmove.
template <class Real, int Piece = internal::pack_width<Real> / 2>
KOKKOS_FORCEINLINE_FUNCTION void store_pieces(Real* target, Pack<Real> value, int count) {
  if constexpr (Piece > 0) {
    if ((count & Piece) != 0) {
      for (int lane = 0; lane < Piece; ++lane) target[lane] = internal::lane_of<Real>(value, lane);
      target += Piece;
      value = internal::make_pack<Real>([&](int lane) { return internal::lane_of<Real>(value, lane ^ Piece); });
    }
    store_pieces<Real, Piece / 2>(target, value, count);
  }
}

template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void store(SpectralStack<Real> stack, int row, int field, Lanes<Real> k,
                                       const Complex<Pack<Real>>& value) {
  constexpr bool has_masked_stores = internal::pack_width<Real> * sizeof(Real) == 64;
  if (on_gpu || has_masked_stores || k.count == internal::pack_width<Real>) {
    k.store(stack.re(row) + field, value.re);
    k.store(stack.im(row) + field, value.im);
  } else {
    store_pieces<Real>(stack.re(row) + field + k.first, value.re, k.count);
    store_pieces<Real>(stack.im(row) + field + k.first, value.im, k.count);
  }
}

/// One layer, or a surface field.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Complex<Real> load(SpectralStack<Real> stack, int row, int field) {
  return {stack.re(row)[field], stack.im(row)[field]};
}

template <class Real>
KOKKOS_FORCEINLINE_FUNCTION void store(SpectralStack<Real> stack, int row, int field, const Complex<Real>& value) {
  stack.re(row)[field] = value.re;
  stack.im(row)[field] = value.im;
}

/// Spectral fields as [harmonic][real, imaginary][field].
template <class Real>
using SpectralFields = DeviceView<Real***>;

template <class Real>
SpectralStack<Real> as_stack(const SpectralFields<Real>& fields) {
  return {fields.data(), fields.extent_int(2)};
}

/// Rounds the values into device memory, and waits.
template <class Real>
void upload(Stream& stream, Real* target, const std::vector<double>& values) {
  if (values.empty()) return;
  const std::vector<Real> rounded(values.begin(), values.end());
  stream.copy_bytes(target, rounded.data(), rounded.size() * sizeof(Real));
  stream.fence();
}

/// What the time stepper and the diagnostics share. Copies share the memory.
template <class Real>
struct SpectralSpace {
  SpectralSpace(Stream& stream, const Sphere& sphere, const Settings& settings, TransformMethod transform_method);

  int harmonics() const { return factors.extent_int(0); }
  /// Whether this rank has the harmonic (0, 0), which then is its first, in the first row of a stack too.
  bool has_global_mean() const { return harmonics() > 0 && tables.sphere.harmonics().front().n == 0; }

  /// Enqueues the spectra of the fields that `inputs` names, from a state.
  void fill_stack(Stream& stream, const SpectralFields<Real>& state, const GridInputs& inputs,
                  SpectralStack<Real> stack) const;
  /// Enqueues a copy of `count` fields from `first` on, to a stack from `place` on.
  void copy_to_stack(Stream& stream, const SpectralFields<Real>& fields, int first, int count,
                     SpectralStack<Real> stack, int place) const;
  /// Enqueues a copy of the first `count` fields, without their degree T + 1.
  void copy_from_stack(Stream& stream, SpectralStack<Real> stack, int count, const SpectralFields<Real>& fields) const;

  StateOrder order;
  TransformMethod method;
  internal::HarmonicTables<Real> tables;
  DeviceView<HarmonicFactors<Real>*> factors;
  SpectralFields<Real> surface_geopotential;
};

}  // namespace millrace::atmosphere::detail
