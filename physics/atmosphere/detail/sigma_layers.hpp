#pragma once

#include <cmath>
#include <utility>
#include <vector>

namespace millrace::atmosphere::detail {

/// Layers k = 0..count() - 1 from the top down; layer k lies between the interfaces k and k + 1.
class SigmaLayers {
 public:
  static constexpr int max_layers = 1000;

  explicit SigmaLayers(std::vector<double> interfaces) : interfaces_(std::move(interfaces)) {}

  int count() const { return static_cast<int>(interfaces_.size()) - 1; }
  const std::vector<double>& interfaces() const { return interfaces_; }
  double thickness(int k) const { return interfaces_[k + 1] - interfaces_[k]; }
  double centre(int k) const { return (interfaces_[k] + interfaces_[k + 1]) / 2; }

  std::vector<double> centres() const {
    std::vector<double> result(count());
    for (int k = 0; k < count(); ++k) result[k] = centre(k);
    return result;
  }

  /// The span in ln(sigma) from a layer's centre to its lower edge, in the hydrostatic sums. 0 above the top.
  double alpha(int k) const {
    if (k < 0) return 0;
    return k + 1 == count() ? -std::log(centre(k)) : std::log(centre(k + 1) / centre(k)) / 2;
  }

  /// Times the vertical velocity and the jump of a field across a layer's lower edge, this is that edge's share of
  /// vertical advection. 0 at the top and the surface, which nothing crosses.
  double advection_factor(int k) const { return k < 0 || k + 1 == count() ? 0 : -0.5 / (centre(k + 1) - centre(k)); }

 private:
  std::vector<double> interfaces_;
};

}  // namespace millrace::atmosphere::detail
