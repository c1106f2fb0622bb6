// Finds the spherical harmonics of sin(latitude), which is P(0,1) times sqrt(2/3) and nothing else.

#include "core/sphere/transform.hpp"

#include <cmath>
#include <cstdio>
#include <vector>

#include "core/exec/runtime.hpp"

int main() {
  const millrace::Runtime runtime;
  millrace::Stream stream("transform");
  const millrace::Sphere sphere(millrace::GaussianGrid(42));
  millrace::SphericalTransform<double> transform(stream, sphere, 1);
  const auto grid = transform.make_grid();          // [field][row][longitude]
  const auto spectral = transform.make_spectral();  // [harmonic][real, imaginary][field]

  std::vector<double> field;
  for (const int row : sphere.rows()) {
    field.insert(field.end(), sphere.longitude_count(), sphere.grid().sin_latitudes()[row]);
  }
  stream.copy_bytes(grid.data(), field.data(), field.size() * sizeof(double));
  transform.analyze(grid, spectral);
  const std::vector<double> coefficients = millrace::to_host(stream, spectral);

  double error = 0;
  for (std::size_t h = 0; h < sphere.harmonics().size(); ++h) {
    const auto [m, n] = sphere.harmonics()[h];
    const double exact = m == 0 && n == 1 ? std::sqrt(2.0 / 3) : 0;
    error += std::hypot(coefficients[2 * h] - exact, coefficients[2 * h + 1]);
  }
  std::printf("The errors of %zu coefficients add up to %.1e\n", sphere.harmonics().size(), error);
  return error < 1e-12 ? 0 : 1;
}
