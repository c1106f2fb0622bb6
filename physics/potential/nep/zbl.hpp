#pragma once

#include <vector>

#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail {

/// The repulsion between two types. Without ZBL, `outer` is zero.
struct ZblPair {
  double inner = 0, outer = 0;  ///< Å
  double amplitude[4] = {};     ///< eV Å
  double decay[4] = {};         ///< 1/Å
};

/// Where Zbl::table has the types a and b.
int flexible_zbl_row(int types, int a, int b);

/// For types a and b at a * types + b.
std::vector<ZblPair> zbl_pairs(const NepArchitecture& architecture, const Zbl& zbl);

}  // namespace millrace::potential::detail
