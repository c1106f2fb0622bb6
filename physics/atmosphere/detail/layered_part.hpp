#pragma once

#include <algorithm>

#include "physics/atmosphere/detail/column_context.hpp"

namespace millrace::atmosphere::detail {

/// A warp takes one range of layers in neighbouring columns, and the next warps the other ranges of the same columns.
template <class Real, class Body>
struct RangesOfBlock {
  static constexpr int warp = 32;

  Body body;
  ColumnContext<Real> context;
  ColumnBlock<Real> block;
  int ranges;

  KOKKOS_FUNCTION void operator()(int row, int lane) const {
    const int column = row / ranges * warp + lane;
    const int range = row % ranges;
    if (column >= block.pairs.count * block.packs()) return;
    body(block.at(column / block.packs(), column % block.packs()), context,
         LayerRange{context.in.layers * range / ranges, context.in.layers * (range + 1) / ranges});
  }
};

/// The ColumnPart of a functor that also takes a LayerRange, so that several threads can share a column: a small grid
/// has too few columns to fill a GPU.
template <class Real, class Body>
class LayeredPart final : public ColumnPart<Real> {
 public:
  LayeredPart(const char* label, const Body& body, double operations_in_a_column)
      : ColumnPart<Real>(operations_in_a_column), label_(label), body_(body) {}

  void compute(const Columns<Real>& columns, const ColumnContext<Real>& context) const override {
    body_(columns, context, LayerRange{0, context.in.layers});
  }

  void launch(Stream& stream, const ColumnBlock<Real>& block, const ColumnContext<Real>& context) const override {
    using Kernel = RangesOfBlock<Real, Body>;
    const int columns = block.pairs.count * block.packs();
    const int wanted = columns <= 16384 ? 8 : 4;
    // One thread adds up the energy that a column gains.
    const int ranges = context.now.energy_input != nullptr ? 1 : std::min(wanted, context.in.layers);
    parallel_for(label_, stream, (columns + Kernel::warp - 1) / Kernel::warp * ranges, Kernel::warp,
                 Kernel{body_, context, block, ranges});
  }

 private:
  const char* label_;
  Body body_;
};

}  // namespace millrace::atmosphere::detail
