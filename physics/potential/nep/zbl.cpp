#include "physics/potential/nep/zbl.hpp"

#include <algorithm>
#include <cmath>

#include "physics/potential/structures/elements.hpp"

namespace millrace::potential::detail {
namespace {

/// The ten numbers of the flexible form, whatever the model's form is.
std::array<double, 10> row_of(const NepArchitecture& architecture, const Zbl& zbl, int a, int b) {
  if (zbl.form == Zbl::Form::flexible) return zbl.table.at(flexible_zbl_row(architecture.types(), a, b));
  std::array<double, 10> row = {zbl.inner, zbl.outer, 0.18175, 3.1998,  0.50986,
                                0.94229,   0.28022,   0.4029,  0.02817, 0.20162};
  if (zbl.form == Zbl::Form::typewise) {
    const double radii = covalent_radius(architecture.elements[a]) + covalent_radius(architecture.elements[b]);
    row[0] = 0;
    row[1] = std::min(zbl.factor * radii, zbl.outer);
  }
  return row;
}

}  // namespace

int flexible_zbl_row(int types, int a, int b) {
  const int low = std::min(a, b), high = std::max(a, b);
  return low * types - low * (low - 1) / 2 + high - low;
}

std::vector<ZblPair> zbl_pairs(const NepArchitecture& architecture, const Zbl& zbl) {
  const int types = architecture.types();
  std::vector<ZblPair> pairs(static_cast<std::size_t>(types) * types);
  if (zbl.form == Zbl::Form::none) return pairs;
  for (int a = 0; a < types; ++a) {
    for (int b = 0; b < types; ++b) {
      const std::array<double, 10> row = row_of(architecture, zbl, a, b);
      const double za = architecture.elements[a], zb = architecture.elements[b];
      ZblPair& pair = pairs[a * types + b];
      pair.inner = row[0];
      pair.outer = row[1];
      for (int i = 0; i < 4; ++i) {
        pair.amplitude[i] = 14.399645 * za * zb * row[2 + 2 * i];
        pair.decay[i] = 2.134563 * (std::pow(za, 0.23) + std::pow(zb, 0.23)) * row[3 + 2 * i];
      }
    }
  }
  return pairs;
}

}  // namespace millrace::potential::detail
