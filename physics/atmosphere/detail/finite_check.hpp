#pragma once

#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/exec/memory.hpp"

namespace millrace::atmosphere::detail {

/// Watches fields that the check of the dynamics does not see.
template <class Real>
class FiniteCheck {
 public:
  /// In `values`, the named fields take turns, with `run_length` values each.
  FiniteCheck(Stream& stream, Communicator comm, DeviceView<Real***> values, std::int64_t run_length,
              std::vector<std::string> names);

  /// Collective; waits. The name of the first field that is not finite, or null.
  const std::string* first_fault();

 private:
  Stream& stream_;
  Communicator comm_;
  DeviceView<Real***> values_;
  std::int64_t run_length_;
  std::vector<std::string> names_;
  DeviceView<int*> faults_;
  PinnedView<int*> host_faults_;
};

}  // namespace millrace::atmosphere::detail
