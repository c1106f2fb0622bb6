#pragma once

#include "core/sphere/columns.hpp"
#include "physics/atmosphere/dynamics/column_layer.hpp"
#include "physics/atmosphere/dynamics/field_order.hpp"

// The work in a column is a sequence of parts: the dynamics set the grid terms, and the others add to them.

namespace millrace::atmosphere::detail {

using internal::ColumnBlock;
using internal::Columns;
using internal::GridFields;
using internal::Pack;

/// What differs between two evaluations of the columns. Grid fields are [field][row][longitude].
template <class Real>
struct Evaluation {
  const double* time = nullptr;  ///< On the device, since a graph is replayed with the same arguments.
  double time_offset = 0;        ///< of the stage
  const Real* surface = nullptr;
  Real* surface_rates = nullptr;  ///< Null when the evaluation is for output.
  Real* diagnostics = nullptr;    ///< Null when it is for a step.
  /// What forcings and sources put into each column over a step. Null where no fixer asks.
  Real* energy_input = nullptr;
  Real* tracer_inputs = nullptr;
  Real input_weight = 0;  ///< The seconds of the step that this evaluation stands for.
  /// The monotone tracers, and what their sources put into each column. The sources act at one stage, for this long.
  Real* monotone = nullptr;
  Real* monotone_inputs = nullptr;
  Real monotone_step = 0;
};

template <class Real>
struct ColumnContext {
  GridInputs in;
  GridTerms out;
  const ColumnLayer<Real>* layers;
  int rows;
  int longitudes;
  int first_longitude;
  Real longitude_step;
  Real heat_capacity;
  int spectral_tracers;
  bool follow_ground;  ///< Whether the layers have the same shape in all columns.
  Evaluation<Real> now;

  template <class T>
  KOKKOS_FORCEINLINE_FUNCTION GridFields<T> grid(T* fields) const {
    return {fields, rows, longitudes};
  }

  KOKKOS_FORCEINLINE_FUNCTION double time() const { return *now.time + now.time_offset; }

  /// The mass of a column in units of column_mass_unit().
  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> air(const Columns<Real>& at) const {
    if (in.log_pressure == absent) return layers[0].reference + at.input(in.scalar);
    return internal::exp_pack<Real>(at.input(in.log_pressure));
  }

  /// For ColumnLayer, which has no use for it if the layers follow the ground.
  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> inverse_air(const Columns<Real>& at) const {
    return follow_ground ? Pack<Real>{} : internal::exp_lanes(-at.input(in.log_pressure));
  }

  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> tracer(const Columns<Real>& at, int index, int k) const {
    if (index < spectral_tracers) return at.input(in.tracers + index * in.layers + k);
    return grid(now.monotone).load(at, (index - spectral_tracers) * in.layers + k);
  }

  /// Counts a rate, per unit of the column's mass, towards one of the step's inputs.
  KOKKOS_FORCEINLINE_FUNCTION void count_input(const Columns<Real>& at, Real* inputs, int which,
                                               Pack<Real> rate) const {
    grid(inputs).store(at, which, grid(inputs).load(at, which) + now.input_weight * air(at) * rate);
  }
};

template <class Real>
class ColumnPart {
 public:
  explicit ColumnPart(double operations_in_a_column) : operations(operations_in_a_column) {}
  virtual ~ColumnPart() = default;

  /// From inside a host kernel.
  virtual void compute(const Columns<Real>& columns, const ColumnContext<Real>& context) const = 0;
  virtual void launch(Stream& stream, const ColumnBlock<Real>& block, const ColumnContext<Real>& context) const = 0;

  double operations;
};

template <class Real, class Body>
struct InContext {
  Body body;
  ColumnContext<Real> context;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& columns) const { body(columns, context); }
};

/// The ColumnPart of a functor with `operator()(const Columns<Real>&, const ColumnContext<Real>&)`.
template <class Real, class Body>
class ColumnPartOf final : public ColumnPart<Real> {
 public:
  ColumnPartOf(const char* label, const Body& body, double operations_in_a_column)
      : ColumnPart<Real>(operations_in_a_column), label_(label), body_(body) {}

  void compute(const Columns<Real>& columns, const ColumnContext<Real>& context) const override {
    body_(columns, context);
  }
  void launch(Stream& stream, const ColumnBlock<Real>& block, const ColumnContext<Real>& context) const override {
    parallel_for(label_, stream, block.pairs.count, block.packs(),
                 internal::ColumnsOfBlock<Real, InContext<Real, Body>>{{body_, context}, block});
  }

 private:
  const char* label_;
  Body body_;
};

}  // namespace millrace::atmosphere::detail
