#pragma once

#include <memory>
#include <vector>

namespace millrace::atmosphere {
class ForcingSetup;
}

namespace millrace::atmosphere::detail {

template <class Real>
class ColumnPart;

/// The forcing classes of a program, without their types. Each model run builds its own objects from them.
template <class Real>
using ForcingKinds = std::vector<std::unique_ptr<ColumnPart<Real>> (*)(ForcingSetup&)>;

}  // namespace millrace::atmosphere::detail
