#include "physics/potential/nep/invariants.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>

namespace millrace::potential::detail {
namespace {

using Triple = std::array<int, 3>;

constexpr std::array<Triple, higher_term_count> degrees = {
    {{2, 2, 2}, {1, 1, 1}, {1, 1, 2}, {1, 2, 3}, {2, 3, 3}, {1, 3, 4}}};

double factorial(int n) {
  double product = 1;
  for (int factor = 2; factor <= n; ++factor) product *= factor;
  return product;
}

double parity(int n) { return n % 2 == 0 ? 1 : -1; }

/// Racah's formula, for orders that sum to zero.
double wigner_3j(const Triple& l, const Triple& m) {
  double square = factorial(l[0] + l[1] - l[2]) * factorial(l[0] - l[1] + l[2]) * factorial(l[1] + l[2] - l[0]) /
                  factorial(l[0] + l[1] + l[2] + 1);
  for (int i = 0; i < 3; ++i) square *= factorial(l[i] + m[i]) * factorial(l[i] - m[i]);
  double sum = 0;
  for (int t = 0; t <= l[0] + l[1] - l[2]; ++t) {
    double term = parity(t);
    for (const int n : {t, l[2] - l[1] + t + m[0], l[2] - l[0] + t - m[1], l[0] + l[1] - l[2] - t, l[0] - t - m[0],
                        l[1] - t + m[1]}) {
      term = n < 0 ? 0 : term / factorial(n);
    }
    sum += term;
  }
  return parity(l[0] - l[1] - m[2]) * std::sqrt(square) * sum;
}

struct RealPart {
  int index;
  std::complex<double> weight;
};

/// The complex harmonic as a sum of real ones.
std::vector<RealPart> real_parts(int l, int m) {
  const int index = l * l - 1 + 2 * std::abs(m);
  if (m == 0) return {{index, 1}};
  const double scale = (m > 0 ? parity(m) : 1) / std::numbers::sqrt2;
  return {{index - 1, scale}, {index, {0, m > 0 ? scale : -scale}}};
}

void add_products(const Triple& l, const Triple& m, std::map<Triple, double>& sums) {
  const double symbol = wigner_3j(l, m);
  for (const RealPart& a : real_parts(l[0], m[0])) {
    for (const RealPart& b : real_parts(l[1], m[1])) {
      for (const RealPart& c : real_parts(l[2], m[2])) {
        Triple indices{a.index, b.index, c.index};
        std::sort(indices.begin(), indices.end());
        sums[indices] += symbol * (a.weight * b.weight * c.weight).real();
      }
    }
  }
}

}  // namespace

int highest_degree(HigherTerm term) { return degrees.at(term)[2]; }

std::vector<CubicMonomial> cubic_monomials(HigherTerm term) {
  if (term == q1111) return {};
  const Triple& l = degrees.at(term);
  std::map<Triple, double> sums;
  for (int m0 = -l[0]; m0 <= l[0]; ++m0) {
    for (int m1 = -l[1]; m1 <= l[1]; ++m1) {
      if (std::abs(m0 + m1) <= l[2]) add_products(l, {m0, m1, -m0 - m1}, sums);
    }
  }
  std::vector<CubicMonomial> monomials;
  for (const auto& [indices, coefficient] : sums) {
    if (std::abs(coefficient) > 1e-12) monomials.push_back({indices[0], indices[1], indices[2], coefficient});
  }
  return monomials;
}

}  // namespace millrace::potential::detail
