#pragma once

#include <cstdint>
#include <functional>

#include "core/exec/device_array.hpp"

namespace millrace::internal {

/// What the kernels of a rebuild find that they need.
struct Demand {
  std::int64_t sites;
  int bins, neighbors;
  int fullest_bin;  ///< Its count and its side, if it is too full.
  double bin_side;
  int unmet;  ///< Once a kernel has lacked room, the later ones do nothing.
};

/// A rebuild is enqueued with room for what earlier ones needed. So the host waits only once, to learn that it fitted.
class Capacity {
 public:
  static constexpr int most_neighbors = 10000;
  /// Searches slow down with the square of this.
  static constexpr int most_in_a_bin = 20000;

  /// Calls `enqueue` and waits, again and again until its kernels lack no room. Within another such call, it only calls
  /// it. Throws a RunError, on this rank alone, beyond a limit; `radius` is for its message.
  void fit(Stream& stream, double radius, const std::function<void()>& enqueue);
  [[nodiscard]] bool is_fitting() const { return is_fitting_; }

  /// In device memory.
  [[nodiscard]] Demand* demand() const { return demand_.data(); }
  /// Of the last fit.
  [[nodiscard]] const Demand& found() const { return found_; }
  [[nodiscard]] int sites() const { return sites_; }
  [[nodiscard]] int bins() const { return bins_; }
  /// More than any count of neighbours.
  [[nodiscard]] int rows() const { return rows_; }

 private:
  void grow(double radius);

  DeviceArray<Demand> demand_{"millrace::particles::demand"};
  Demand found_{};
  int sites_ = 0, bins_ = 0, rows_ = 1;
  bool is_fitting_ = false;
};

/// Throws a RunError beyond most_sites.
void require_few_sites(std::int64_t sites);

}  // namespace millrace::internal
