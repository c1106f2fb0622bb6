#include "physics/atmosphere/detail/host_spectra.hpp"

#include <algorithm>
#include <cmath>

#include "core/sphere/transform.hpp"

namespace millrace::atmosphere::detail {
namespace {

// Layers go through a few at a time, so that a start needs little memory beside the run's.
constexpr std::size_t batch = 8;

}  // namespace

struct HostSpectra::Device {
  Device(Stream& on, const Sphere& sphere) : stream(on), transform(on, sphere, batch) {}

  Stream& stream;
  SphericalTransform<double> transform;
  DeviceView<double***> spectral = transform.make_spectral();
  DeviceView<double***> grid = transform.make_grid();
  std::size_t points = grid.size() / batch;
};

HostSpectra::HostSpectra(Stream& stream, const Sphere& sphere, double radius)
    : sphere_(sphere),
      factors_(harmonic_factors<double>(sphere, radius)),
      device_(std::make_unique<Device>(stream, sphere)) {}

HostSpectra::~HostSpectra() = default;

GridValues HostSpectra::tabulate(int layers, const std::function<double(const GridPoint&, std::size_t)>& value) const {
  const GaussianGrid& grid = sphere_.grid();
  GridValues values;
  values.reserve(layers * device_->points);
  for (int layer = 0; layer < layers; ++layer) {
    for (const int row : sphere_.rows()) {
      const double mu = grid.sin_latitudes()[row];
      const double cosine = std::sqrt((1 - mu) * (1 + mu));
      for (int i = 0; i < sphere_.longitude_count(); ++i) {
        values.push_back(value({layer, grid.longitude(sphere_.first_longitude() + i), mu, cosine}, values.size()));
      }
    }
  }
  return values;
}

Spectrum HostSpectra::analyze(int layers, const GridValues& values) {
  Device& device = *device_;
  Spectrum spectrum;
  spectrum.reserve(layers * factors_.size());
  for (std::size_t first = 0; first < static_cast<std::size_t>(layers); first += batch) {
    const std::size_t count = std::min(batch, layers - first);
    device.stream.copy_bytes(device.grid.data(), values.data() + first * device.points,
                             count * device.points * sizeof(double));
    device.transform.analyze(device.grid, device.spectral);
    const std::vector<double> parts = to_host(device.stream, device.spectral);
    for (std::size_t layer = 0; layer < count; ++layer) {
      for (std::size_t h = 0; h < factors_.size(); ++h) {
        spectrum.emplace_back(parts[2 * h * batch + layer], parts[(2 * h + 1) * batch + layer]);
      }
    }
  }
  return spectrum;
}

GridValues HostSpectra::synthesize(int layers, const Spectrum& spectrum) {
  Device& device = *device_;
  GridValues values;
  for (std::size_t first = 0; first < static_cast<std::size_t>(layers); first += batch) {
    const std::size_t count = std::min(batch, layers - first);
    std::vector<double> parts(device.spectral.size());
    for (std::size_t layer = 0; layer < count; ++layer) {
      for (std::size_t h = 0; h < factors_.size(); ++h) {
        const std::complex<double> coefficient = spectrum[(first + layer) * factors_.size() + h];
        parts[2 * h * batch + layer] = coefficient.real();
        parts[(2 * h + 1) * batch + layer] = coefficient.imag();
      }
    }
    device.stream.copy_bytes(device.spectral.data(), parts.data(), parts.size() * sizeof(double));
    device.transform.synthesize(device.spectral, device.grid);
    const GridValues grid = to_host(device.stream, device.grid);
    values.insert(values.end(), grid.data(), grid.data() + count * device.points);
  }
  return values;
}

Winds HostSpectra::winds(int layers, const CurlAndDivergence& flow) {
  Spectrum east;
  Spectrum north;
  for (std::size_t i = 0; i < flow.curl.size(); ++i) {
    const std::size_t layer_start = i - i % factors_.size();
    const HarmonicFactors<double>& f = factors_[i - layer_start];
    const std::complex<double> zonal(0, f.zonal_wind);
    const auto meridional = [&](const Spectrum& field) {
      return f.meridional_wind.below * field[layer_start + f.below] +
             f.meridional_wind.above * field[layer_start + f.above];
    };
    east.push_back(zonal * flow.divergence[i] - meridional(flow.curl));
    north.push_back(zonal * flow.curl[i] + meridional(flow.divergence));
  }
  const auto on_grid = [&](const Spectrum& times_cosine) {
    const GridValues values = synthesize(layers, times_cosine);
    return tabulate(layers, [&](const GridPoint& at, std::size_t i) { return values[i] / at.cos_latitude; });
  };
  return {on_grid(east), on_grid(north)};
}

CurlAndDivergence HostSpectra::curl_and_divergence(int layers, const GridValues& east, const GridValues& north) {
  const Spectrum x = analyze(layers, [&](const GridPoint& at, std::size_t i) { return east[i] / at.cos_latitude; });
  const Spectrum y = analyze(layers, [&](const GridPoint& at, std::size_t i) { return north[i] / at.cos_latitude; });
  CurlAndDivergence result;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::size_t layer_start = i - i % factors_.size();
    const HarmonicFactors<double>& f = factors_[i - layer_start];
    const std::complex<double> zonal(0, f.zonal);
    const auto meridional = [&](const Spectrum& field) {
      return f.divergence.below * field[layer_start + f.below] + f.divergence.above * field[layer_start + f.above];
    };
    result.curl.push_back(zonal * y[i] - meridional(x));
    result.divergence.push_back(zonal * x[i] + meridional(y));
  }
  return result;
}

}  // namespace millrace::atmosphere::detail
