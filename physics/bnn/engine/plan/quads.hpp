#pragma once

// The stem of ImageNet's networks, 7 taps wide at a stride of 2 on 3 colours, with 273 products for every 588.
//
// Taken in pairs of pixels, a row of the window is a filter of 4 taps at a stride of 1. Four neighbouring outputs, a
// quad, then follow from 7 products (Toom and Cook): those of the filter and the inputs at the points 1, -1, 2, -2,
// 1/2, -1/2 and infinity. The products are summed over rows and colours before they are turned into outputs.
//
// `fma` rounds once. All kernel paths use these functions, so they agree in every bit.

#include "physics/bnn/engine/plan/layer.hpp"

namespace millrace::bnn::detail {

inline constexpr int quad_pixels = 4;
inline constexpr int quad_points = 7;
inline constexpr int quad_colours = 3;
inline constexpr int max_quad_rows = 7;
/// The numbers in a pair of pixels. At infinity the second pixel is the window's eighth, and its weights are zero.
inline constexpr int pair_numbers = 2 * quad_colours;

/// From one number of each of 7 pairs of pixels.
template <class Value, class Fma>
MILLRACE_BNN_INLINE void inputs_at_points(const Value (&x)[quad_points], Value (&at)[quad_points], const Fma& fma) {
  const Value even[3] = {fma(-4.25F, x[2], x[0] + x[4]), fma(-1.25F, x[2], fma(0.25F, x[0], x[4])),
                         fma(-5.0F, x[2], fma(4.0F, x[0], x[4]))};
  const Value odd[3] = {fma(-4.25F, x[3], x[1] + x[5]), fma(-1.25F, x[3], fma(0.25F, x[1], x[5])),
                        fma(-5.0F, x[3], fma(4.0F, x[1], x[5]))};
  at[0] = odd[0] + even[0];
  at[1] = odd[0] - even[0];
  at[2] = fma(2.0F, even[1], odd[1]);
  at[3] = fma(-2.0F, even[1], odd[1]);
  at[4] = fma(0.5F, even[2], odd[2]);
  at[5] = fma(-0.5F, even[2], odd[2]);
  at[6] = fma(5.25F, x[2] - x[4], x[6] - x[0]);
}

template <class Value, class Fma>
MILLRACE_BNN_INLINE void outputs_of_points(const Value (&at)[quad_points], Value (&y)[quad_pixels], const Fma& fma) {
  const Value even[3] = {at[0] + at[1], at[2] + at[3], at[4] + at[5]};
  const Value odd[3] = {at[0] - at[1], at[2] - at[3], at[4] - at[5]};
  y[0] = even[0] + even[1] + even[2];
  y[1] = fma(0.5F, odd[2], fma(2.0F, odd[1], odd[0]));
  y[2] = fma(0.25F, even[2], fma(4.0F, even[1], even[0]));
  y[3] = fma(0.125F, odd[2], fma(8.0F, odd[1], odd[0])) + at[6];
}

}  // namespace millrace::bnn::detail
