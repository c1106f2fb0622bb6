#pragma once

#include <functional>
#include <vector>

#include "physics/potential/md/system.hpp"

namespace millrace::potential::detail::md {

/// On rank 0. Visits those of the structure's other columns that hold numbers, or T and F as 1 and 0, with the values
/// of all atoms. A name comes once, and has no slash.
void for_each_numeric_column(
    const System& system, const std::function<void(const OtherColumns::Heading&, const std::vector<double>&)>& visit);

}  // namespace millrace::potential::detail::md
