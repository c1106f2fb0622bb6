#pragma once

#include <string>
#include <vector>

namespace millrace::detail {

/// Names and versions of the libraries that do not depend on the back end.
std::vector<std::string> host_libraries();

}  // namespace millrace::detail
