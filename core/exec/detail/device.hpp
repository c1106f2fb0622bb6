#pragma once

#include <string>
#include <vector>

namespace millrace::detail {

/// Throws RunError unless the back end can run on that device.
void require_device(int device);
/// Names and versions of the back end's vendor libraries.
std::vector<std::string> vendor_libraries();

}  // namespace millrace::detail
