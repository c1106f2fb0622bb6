#pragma once

#include <cstdint>

#include "core/comm/device_collectives.hpp"
#include "core/exec/buffer.hpp"
#include "physics/potential/md/atoms.hpp"
#include "physics/potential/md/force_field.hpp"
#include "physics/potential/md/method.hpp"

namespace millrace::potential::detail::md {

/// The kernels on either side of the forces: velocity Verlet with its thermostat and barostat, or FIRE. A step reads
/// nothing from the host. All calls are collective.
class Integrator {
 public:
  /// The stream and the field must outlive it.
  Integrator(Stream& stream, const Communicator& comm, ForceField& field, const Roles& roles = {});

  /// Sets the field's step, to go on from `step`. The forces must be current. Waits.
  void start(const Method& method, std::int64_t step, const Memory& memory, const Reservoirs& reservoirs = {});

  /// Of the present state. Waits.
  [[nodiscard]] Totals totals();
  [[nodiscard]] Control control();

 private:
  void before_forces();
  void after_forces();
  [[nodiscard]] bool has_further_sums() const { return method_.has_baths || field_.is_driven(); }
  /// Advances the velocities by `dt`, and sums up.
  void kick_and_sum(double dt);
  template <class T>
  T fetch(const Buffer& buffer);

  Stream& stream_;
  ForceField& field_;
  bool alone_;
  DeviceCollectives ranks_;
  Method method_;
  Buffer control_, totals_, partial_sums_, staged_, fixed_flags_, baths_;
  FixedAtoms fixed_;
};

}  // namespace millrace::potential::detail::md
