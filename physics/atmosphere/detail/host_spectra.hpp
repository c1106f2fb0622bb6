#pragma once

#include <complex>
#include <functional>
#include <memory>
#include <vector>

#include "core/exec/stream.hpp"
#include "physics/atmosphere/detail/harmonic_factors.hpp"
#include "physics/atmosphere/input/checkpoint_start.hpp"

namespace millrace::atmosphere::detail {

/// [layer][row][longitude] of this rank.
using GridValues = std::vector<double>;

struct GridPoint {
  int layer;
  double longitude;
  double sin_latitude;
  double cos_latitude;
};

struct CurlAndDivergence {
  Spectrum curl;
  Spectrum divergence;
};

struct Winds {
  GridValues east;
  GridValues north;
};

/// Spherical-harmonic calculus on host arrays, in double precision whatever the run's, for building initial states.
/// Transforms are collective and wait.
class HostSpectra {
 public:
  HostSpectra(Stream& stream, const Sphere& sphere, double radius);
  ~HostSpectra();
  HostSpectra(const HostSpectra&) = delete;
  HostSpectra& operator=(const HostSpectra&) = delete;

  const Sphere& sphere() const { return sphere_; }
  const std::vector<HarmonicFactors<double>>& factors() const { return factors_; }

  /// The function is also given the point's index in the result.
  GridValues tabulate(int layers, const std::function<double(const GridPoint&, std::size_t)>& value) const;
  Spectrum analyze(int layers, const GridValues& values);
  Spectrum analyze(int layers, const std::function<double(const GridPoint&, std::size_t)>& value) {
    return analyze(layers, tabulate(layers, value));
  }
  GridValues synthesize(int layers, const Spectrum& spectrum);
  GridValues synthesize(const Spectrum& one_layer) { return synthesize(1, one_layer); }
  Winds winds(int layers, const CurlAndDivergence& flow);
  /// Of a vector with these eastward and northward components.
  CurlAndDivergence curl_and_divergence(int layers, const GridValues& east, const GridValues& north);

 private:
  struct Device;

  Sphere sphere_;
  std::vector<HarmonicFactors<double>> factors_;
  std::unique_ptr<Device> device_;
};

}  // namespace millrace::atmosphere::detail
