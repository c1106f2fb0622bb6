#pragma once

#include "core/exec/device_array.hpp"
#include "core/particles/domain.hpp"
#include "core/random.hpp"
#include "physics/potential/md/d3_model.hpp"

namespace millrace::potential::detail {

/// What a term of the potential gives one atom. The virial is that of ForceView.
struct AtomTerm {
  double energy, force[3], virial[9];

  /// Its share of a ForceSum.
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS double sum(int index) const {
    if (index == 0) return energy;
    return index <= 3 ? virial[4 * (index - 1)] : virial[3 * (index - 4) + (index - 3) % 3];
  }
};

/// D3 on a Domain whose lists reach both cutoffs, and which shares D3Model::references numbers with the ghosts.
class Dispersion {
 public:
  /// The domain must outlive it. Waits.
  Dispersion(internal::Domain& domain, const D3Model& model, bool double_precision);

  /// Follows a rebuild of the domain.
  void prepare();
  /// With the exchanges of the halo; it may be part of a Graph. Collective.
  void enqueue();
  /// For each of this rank's atoms, on the device.
  [[nodiscard]] const AtomTerm* terms() const { return terms_.data(); }

 private:
  template <class Real, int References>
  void enqueue_in();

  internal::Domain& domain_;
  D3Model model_;
  bool double_precision_;
  internal::DeviceArray<double> tables_{"millrace::potential::d3_tables"};
  internal::DeviceArray<double> weights_{"millrace::potential::d3_weights"};
  internal::DeviceArray<AtomTerm> terms_{"millrace::potential::d3_terms"};
};

}  // namespace millrace::potential::detail
