#include "core/sphere/transform.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/random.hpp"
#include "core/sphere/pseudo_spectral.hpp"
#include "core/sphere/sphere_layout.hpp"

namespace millrace::test {

using internal::TransformMethod;

/// Every mesh of the ranks that run this test.
std::vector<ProcessMesh> all_meshes() {
  const Communicator world = Communicator::world();
  std::vector<ProcessMesh> meshes;
  for (int vertical = 1; vertical <= world.size(); ++vertical) {
    if (world.size() % vertical == 0) meshes.emplace_back(world, std::vector{world.size() / vertical, vertical});
  }
  return meshes;
}

double coefficient(Harmonic harmonic, int part, int field) {
  return harmonic.m == 0 && part == 1 ? 0 : 2 * internal::uniform_at(7, harmonic.m, harmonic.n, part, field) - 1;
}

template <class Real>
void upload(Stream& stream, Real* device, const std::vector<Real>& values) {
  stream.copy_bytes(device, values.data(), values.size() * sizeof(Real));
  stream.fence();
}

/// The larger of the two, or NaN if either is.
double worse(double error, double other) { return other > error || std::isnan(other) ? other : error; }

// Grid values are sums of about T^2 / 2 terms of order 1, and the recurrence for P loses a few more digits in double.
template <class Real>
double tolerance(int truncation) {
  return (sizeof(Real) == 4 ? 2 : 16) * truncation * std::numeric_limits<Real>::epsilon();
}

template <class Real>
class Transform : public testing::Test {};
using Precisions = testing::Types<float, double>;
TYPED_TEST_SUITE(Transform, Precisions, );

TYPED_TEST(Transform, SynthesisesAHarmonicInClosedForm) {
  using Real = TypeParam;
  Stream stream("test");
  for (const ProcessMesh& mesh : all_meshes()) {
    const Sphere sphere(GaussianGrid(13), mesh);
    SphericalTransform<Real> transform(stream, sphere, 1);
    const auto spectral = transform.make_spectral();
    const auto grid = transform.make_grid();
    std::vector<Real> coefficients;
    for (const auto [m, n] : sphere.harmonics()) {
      coefficients.push_back(m == 0 && n == 1 ? 1 : 0);
      coefficients.push_back(m == 2 && n == 3 ? 1 : 0);
    }
    upload(stream, spectral.data(), coefficients);
    transform.synthesize(spectral, grid);

    const std::vector<Real> values = to_host(stream, grid);
    double error = 0;
    std::size_t point = 0;
    for (const int row : sphere.rows()) {
      const double mu = sphere.grid().sin_latitudes()[row];
      for (int i = 0; i < sphere.longitude_count(); ++i) {
        const double longitude = sphere.grid().longitude(sphere.first_longitude() + i);
        const double exact =
            std::sqrt(1.5) * mu - 2 * std::sqrt(105.0) / 4 * mu * (1 - mu * mu) * std::sin(2 * longitude);
        error = worse(error, std::abs(values[point++] - exact));
      }
    }
    EXPECT_LT(error, 32 * std::numeric_limits<Real>::epsilon());
    EXPECT_EQ(mesh.comm().all_reduce(static_cast<std::int64_t>(point), ReduceOp::sum), 40 * 20);
  }
}

TYPED_TEST(Transform, RoundTripsAnyNumberOfFields) {
  using Real = TypeParam;
  Stream stream("test");
  // The grids have every radix of the FFT, and the field counts lie on both sides of a Pack's width.
  for (const auto& [truncation, fields] : {std::pair{1, 2}, {10, 1}, {13, 17}, {23, 16}, {42, 5}, {119, 3}}) {
    for (const ProcessMesh& mesh : all_meshes()) {
      const Sphere sphere(GaussianGrid(truncation), mesh);
      SphericalTransform<Real> transform(stream, sphere, fields);
      const auto spectral = transform.make_spectral();
      const auto grid = transform.make_grid();
      const auto returned = transform.make_spectral();
      std::vector<Real> coefficients;
      for (const Harmonic harmonic : sphere.harmonics()) {
        for (int i = 0; i < 2 * fields; ++i)
          coefficients.push_back(static_cast<Real>(coefficient(harmonic, i / fields, i % fields)));
      }
      upload(stream, spectral.data(), coefficients);
      transform.synthesize(spectral, grid);
      transform.analyze(grid, returned);

      const std::vector<Real> result = to_host(stream, returned);
      double error = 0;
      for (std::size_t i = 0; i < result.size(); ++i) error = worse(error, std::abs(result[i] - coefficients[i]));
      EXPECT_LT(error, tolerance<Real>(std::max(truncation, 10)))
          << "T" << truncation << " on " << mesh.extent(0) << " x " << mesh.extent(1);
      EXPECT_EQ(mesh.comm().all_reduce(static_cast<std::int64_t>(sphere.harmonics().size()), ReduceOp::sum),
                sphere.global_harmonics());
    }
  }
}

/// Products of neighbouring inputs, weighted by latitude: more outputs than inputs, and no symmetry.
template <class Real>
struct Products {
  int inputs;
  int outputs;
  KOKKOS_FUNCTION void operator()(const internal::Columns<Real>& at) const {
    for (int field = 0; field < outputs; ++field) {
      at.output(field, at.input(field % inputs) * at.input((field + 1) % inputs) * (at.sin_latitude() + Real(field)));
    }
  }
};

/// The outputs as [harmonic][part][field].
template <class Real>
std::vector<Real> products(Stream& stream, const Sphere& sphere, TransformMethod method, Products<Real> kernel) {
  internal::PseudoSpectral<Real> transform(stream, internal::HarmonicTables<Real>(stream, sphere), kernel.inputs,
                                           kernel.outputs, method);
  const std::vector<int>& rows = sphere.layout().harmonic_rows;
  const int row_count = rows.empty() ? 0 : std::ranges::max(rows) + 1;
  std::vector<Real> values(std::size_t{2} * row_count * transform.inputs().lanes);
  const internal::SpectralStack<Real> inputs{values.data(), transform.inputs().lanes};
  for (std::size_t i = 0; i < 2 * rows.size(); ++i) {
    const auto part = static_cast<int>(i % 2);
    for (int field = 0; field < kernel.inputs; ++field) {
      (part == 0 ? inputs.re(rows[i / 2]) : inputs.im(rows[i / 2]))[field] =
          static_cast<Real>(coefficient(sphere.harmonics()[i / 2], part, field) / sphere.grid().truncation());
    }
  }
  upload(stream, transform.inputs().data, values);
  transform.apply("millrace::test::products", kernel);
  transform.apply("millrace::test::products", kernel);  // Buffers that are used again must not leak into the result.
  values.resize(std::size_t{2} * row_count * transform.outputs().lanes);
  stream.copy_bytes(values.data(), transform.outputs().data, values.size() * sizeof(Real));
  stream.fence();
  const internal::SpectralStack<Real> outputs{values.data(), transform.outputs().lanes};
  std::vector<Real> result;
  for (const int row : rows) {
    result.insert(result.end(), outputs.re(row), outputs.re(row) + kernel.outputs);
    result.insert(result.end(), outputs.im(row), outputs.im(row) + kernel.outputs);
  }
  return result;
}

TYPED_TEST(Transform, EveryMethodAndMeshAgreesWithLibraryCallsOnOneRank) {
  using Real = TypeParam;
  Stream stream("test");
  for (const int truncation : {13, 53, 85}) {
    const GaussianGrid grid(truncation);
    const Products<Real> kernel{truncation == 13 ? 3 : 18, truncation == 13 ? 2 : 35};
    const std::vector<Real> expected = products(stream, Sphere(grid), TransformMethod::staged, kernel);
    for (const ProcessMesh& mesh : all_meshes()) {
      for (const TransformMethod method :
           {TransformMethod::staged, TransformMethod::tiled, internal::fastest_transform}) {
        const Sphere sphere(grid, mesh);
        const std::vector<Real> result = products(stream, sphere, method, kernel);
        const std::size_t block = 2 * static_cast<std::size_t>(kernel.outputs);
        double error = 0;
        for (std::size_t i = 0; i < result.size(); ++i) {
          error = worse(
              error,
              std::abs(result[i] - expected[sphere.global_index(sphere.harmonics()[i / block]) * block + i % block]));
        }
        EXPECT_LT(error, tolerance<Real>(truncation))
            << "T" << truncation << " on " << mesh.extent(0) << " x " << mesh.extent(1);
      }
    }
  }
}

TYPED_TEST(Transform, TiledKernelsAgreeWithLibraryCallsForEveryRadixAndTile) {
  using Real = TypeParam;
  Stream stream("test");
  // Rows of 8 points have one pass; longer ones leave room for ever fewer fields in a team, and at last for none.
  for (const int longitudes : {8, 16, 24, 32, 64, 120, 128, 256, 512, 1000, 1024, 3000}) {
    const Sphere sphere(GaussianGrid(3, longitudes));
    const Products<Real> kernel{longitudes < 1000 ? 9 : 1, longitudes < 1000 ? 19 : 3};
    const std::vector<Real> expected = products(stream, sphere, TransformMethod::staged, kernel);
    const std::vector<Real> result = products(stream, sphere, TransformMethod::tiled, kernel);
    double error = 0;
    double largest = 0;
    for (std::size_t i = 0; i < result.size(); ++i) {
      error = worse(error, std::abs(result[i] - expected[i]));
      largest = worse(largest, std::abs(expected[i]));
    }
    // The sums over up to 750 pairs of latitudes come in different orders.
    EXPECT_LT(error, 32 * std::numeric_limits<Real>::epsilon() * largest) << longitudes << " longitudes";
  }
}

TYPED_TEST(Transform, FastestKernelsAgreeWithLibraryCallsOnLinearAndShortRows) {
  using Real = TypeParam;
  Stream stream("test");
  // Wavenumbers fill up to half of a row, on both sides of 3/8; an eighth of the row is 1, odd or even.
  for (const auto& [truncation, longitudes] :
       {std::pair{2, 8}, {3, 8}, {7, 16}, {8, 24}, {9, 24}, {19, 40}, {31, 64}}) {
    const Sphere sphere(GaussianGrid(truncation, longitudes));
    const Products<Real> kernel{37, 9};
    const std::vector<Real> expected = products(stream, sphere, TransformMethod::staged, kernel);
    const std::vector<Real> result = products(stream, sphere, internal::fastest_transform, kernel);
    double error = 0;
    double largest = 0;
    for (std::size_t i = 0; i < result.size(); ++i) {
      error = worse(error, std::abs(result[i] - expected[i]));
      largest = worse(largest, std::abs(expected[i]));
    }
    // The sums come in different orders.
    EXPECT_LT(error, 32 * std::numeric_limits<Real>::epsilon() * largest) << "T" << truncation << " on " << longitudes;
  }
}

TEST(SphericalTransform, RefusesViewsOfTheWrongShape) {
  Stream stream("test");
  SphericalTransform<float> transform(stream, Sphere(GaussianGrid(10)), 2);
  EXPECT_THROW(transform.synthesize(transform.make_spectral(), zeros<float***>("grid", 1, 16, 32)),
               std::invalid_argument);
}

}  // namespace millrace::test
