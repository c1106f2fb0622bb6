#pragma once

#include <optional>
#include <vector>

#include "physics/atmosphere/dynamics/explicit_terms.hpp"
#include "physics/atmosphere/dynamics/offered_fields.hpp"
#include "physics/atmosphere/dynamics/time_scheme.hpp"
#include "physics/atmosphere/forcing/input_fields.hpp"
#include "physics/atmosphere/start/start_file.hpp"
#include "physics/atmosphere/tracers/tracer_columns.hpp"

namespace millrace::atmosphere::detail {

/// The tracers of one model run, humidity among them. The monotone ones live on the grid, and the others are spectra.
/// Of those, the non-negative ones also have values on the grid, from which the fixers remake their spectra.
template <class Real>
class Tracers {
 public:
  /// Adds their sources to the terms. The settings outlive this.
  Tracers(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings, ExplicitTerms<Real>& terms,
          InputFields<Real>& inputs);
  /// Adds their advection, which comes after all that makes sources.
  void add_advection();

  /// [harmonic][real, imaginary][tracer and layer]
  const TimeLevels<Real>& spectra() const { return spectra_; }
  /// [non-negative tracer and layer][row][longitude]
  const DeviceView<Real***>& grid() const { return grid_; }
  /// Likewise.
  const DeviceView<Real***>& monotone() const { return monotone_; }

  /// Collective; waits. The surface pressure is in Pa.
  void initialize(HostSpectra& host, const GridValues& surface_pressure, const StartFile& file);

  /// Waits. Follows a change of the settings' step.
  void follow_step();

  // These enqueue, before and after an evaluation of the terms.
  void fill_stack(Level level);
  void take_stage(const ExplicitStage<Real>& stage, const Real* filter);

  void declare(CheckpointFields& checkpoint) const;
  std::vector<GridVariable<Real>> variables();

 private:
  int spectral() const { return settings_.spectral_tracers(); }
  void add_sources(InputFields<Real>& inputs);
  /// Of one that is gridded.
  DeviceView<Real***> grid_values(int tracer) const;
  void write_on_grid(int tracer, Real* target);

  Stream& stream_;
  SpectralSpace<Real> space_;
  const Settings& settings_;
  ExplicitTerms<Real>& terms_;
  TimeLevels<Real> spectra_;
  DeviceView<Real***> grid_;
  DeviceView<Real***> monotone_;
  DeviceView<Real***> emissions_;
  DeviceView<typename TracerSources<Real>::Entry*> sources_;
  std::optional<PseudoSpectral<Real>> output_transform_;
};

}  // namespace millrace::atmosphere::detail
