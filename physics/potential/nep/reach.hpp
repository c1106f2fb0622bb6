#pragma once

#include <algorithm>
#include <vector>

#include "physics/potential/nep/zbl.hpp"

namespace millrace::potential::detail {

/// For a pair of types, the squares of the distances within which it has angular or ZBL terms, and any term.
struct Reach {
  double near, far;
};

/// For types a and b at a * types + b.
inline std::vector<Reach> reaches_of(const NepModel& model) {
  const NepArchitecture& shape = model.architecture;
  const std::vector<ZblPair> zbl = zbl_pairs(shape, model.zbl);
  std::vector<Reach> reaches(zbl.size());
  for (int pair = 0; pair < static_cast<int>(zbl.size()); ++pair) {
    const int a = pair / shape.types(), b = pair % shape.types();
    const double near = std::max(shape.angular.cutoff(a, b), zbl[pair].outer);
    const double far = std::max(shape.radial.cutoff(a, b), near);
    reaches[pair] = {near * near, far * far};
  }
  return reaches;
}

}  // namespace millrace::potential::detail
