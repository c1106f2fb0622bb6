#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "tests/physics/bnn/engine/draws.hpp"
#include "tests/physics/bnn/engine/paths.hpp"
#include "tests/physics/bnn/engine/reference.hpp"

namespace millrace::bnn::test {
namespace {

void expect_integer_sums(const Shape& shape, const Convolution& convolution, const std::vector<int>& signs) {
  Network network(shape);
  network.add("sums", convolution, {network.add("sign", Sign{}, {Network::input})});
  const auto count = static_cast<int>(std::ssize(signs) / shape.size());
  std::vector<float> expected;
  for (auto image = signs.begin(); image != signs.end(); image += shape.size()) {
    const auto sums =
        convolve_signs(convolution, shape, network.shape(network.output()), {image, image + shape.size()});
    expected.insert(expected.end(), sums.begin(), sums.end());
  }
  const ExecutorOptions options{.batch = count + 1, .pixels = PixelType::floats};
  ASSERT_EQ(detail::make_plan(network, options).stages.at(1).kind, detail::StageKind::bit_convolution);
  const std::vector<float> images(signs.begin(), signs.end());
  for (const auto& [name, kernels] : all_kernels()) {
    ASSERT_EQ(run(kernels, network, options, images.data(), count), expected) << name;
  }
}

TEST(BitConvolution, GivesIntegerSumsOnRandomShapes) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    const Shape shape{draws.between(1, 9), draws.between(1, 9), draws.one_of({1, 3, 31, 64, 65, 128, 200, 330})};
    Window window = draws.window(shape, 4);
    if (draws.chance(8)) window.pad_left += 4;  // Some windows then miss the image.
    const int outputs = seed % 30 == 0 ? 600 : draws.one_of({1, 10, 17, 64, 70, 129});
    const Weights weights{outputs, draws.signs(window.height * window.width * shape.channels * outputs)};
    const auto signs = draws.signs(draws.between(1, 4) * shape.size());
    expect_integer_sums(shape, {window, weights, draws.one_of({-1.0F, 0.0F, 1.0F})}, {signs.begin(), signs.end()});
  }
}

// Narrow accumulators overflow first when all bits agree or all differ. The longer vector is past AVX2's 16 bits.
TEST(BitConvolution, HoldsTheLargestSums) {
  for (const int inputs : {64 * 2047, 64 * 2048 + 1}) {
    Weights weights{2};
    std::vector<int> images(2 * inputs, 1);
    std::fill_n(images.begin(), inputs, -1);
    for (int input = 0; input < inputs; ++input) weights.signs.insert(weights.signs.end(), {1, -1});
    expect_integer_sums({1, 1, inputs}, {Window{}, weights}, images);
  }
}

TEST(ByteConvolution, AgreesWithFloatsAndAcrossPaths) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    const Shape shape{draws.between(1, 12), draws.between(1, 60), draws.between(1, 4)};
    const Window window = seed == 0 ? Window{8, 16, 1, 1, 4, 8, 4, 8} : draws.window(shape, 11);
    const int inputs = window.height * window.width * shape.channels;
    const int outputs = draws.one_of({1, 20, 64, 80});
    Weights weights{outputs, draws.signs(inputs * outputs)};
    auto bytes = draws.numbers<std::uint8_t>(shape.size(), 0, 255);
    if (seed == 0) {  // the largest sums
      std::fill(weights.signs.begin(), weights.signs.end(), -1);
      std::fill(bytes.begin(), bytes.end(), 255);
    }
    Network network(shape);
    network.add("stem", Convolution{window, weights, draws.one_of({-1.0F, 0.0F, 0.3F})}, {Network::input});
    const Normalization normalization{255, draws.numbers(shape.channels, 400, 500, 0.001F),
                                      draws.numbers(shape.channels, 200, 250, 0.001F)};
    const ExecutorOptions options{.normalization = normalization};
    ASSERT_EQ(detail::make_plan(network, options).stages.at(1).kind, detail::StageKind::byte_convolution);

    std::vector<float> image;
    for (const std::uint8_t byte : bytes) {
      const std::size_t colour = image.size() % shape.channels;
      image.push_back((byte / 255.0F - normalization.mean[colour]) / normalization.deviation[colour]);
    }
    const std::vector<float> expected = evaluate(network, image);
    const std::vector<float> portable = run(detail::portable_kernels(), network, options, bytes.data(), 1);
    // The reference rounds once for each input, at sums of up to 3 times their number.
    const double tolerance = 3 * 0x1p-23 * inputs * (4 + std::sqrt(inputs));
    for (std::size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(portable[i], expected[i], tolerance);
    for (const auto& [name, kernels] : all_kernels()) {
      ASSERT_EQ(run(kernels, network, options, bytes.data(), 1), portable) << name;
    }
  }
}

// Limits at and beyond the largest sums, on both sides of the size up to which epilogues work in 16 bits.
TEST(BitConvolution, ThresholdsTheLargestSums) {
  for (const int inputs : {64 * 255, 64 * 256}) {
    const auto most = static_cast<float>(inputs);
    const std::vector<float> thresholds{-1e9F, -most, 0.5F - most, 0, most, most + 0.5F, 1e9F};
    Network network({1, 1, inputs});
    ValueId value = network.add("sign", Sign{}, {Network::input});
    value = network.add("sums", Dense{{7, std::vector<std::int8_t>(7 * inputs, 1)}}, {value});
    network.add("bits", Sign{}, {network.add("excess", Affine{{-1}, thresholds}, {value})});
    std::vector<float> images(2 * inputs, 1);
    std::fill_n(images.begin(), inputs, -1);
    const ExecutorOptions options{.batch = 2, .pixels = PixelType::floats};
    EXPECT_EQ(detail::make_plan(network, options).stages.at(1).whole, inputs == 64 * 255);
    for (const auto& [name, kernels] : all_kernels()) {
      EXPECT_EQ(run(kernels, network, options, images.data(), 2),
                (std::vector<float>{-1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, 1, 1, 1}))
          << name;
    }
  }
}

TEST(BitConvolution, TakesLargeWindowsThatLieMostlyOutside) {
  Draws draws(1);
  for (const int size : {15, 19}) {
    const Shape shape{3, 4, 5};
    const auto signs = draws.signs(2 * shape.size());
    const Weights weights{3, draws.signs(size * size * shape.channels * 3)};
    expect_integer_sums(shape, {Window::square(size, 2, size - 1), weights}, {signs.begin(), signs.end()});
  }
}

TEST(QuadConvolution, AgreesWithFloatsAndAcrossPaths) {
  for (int seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    const Window window{draws.between(1, 7), 7, draws.between(1, 2), 2, 3, draws.between(0, 4), 3, 2};
    const Shape shape{draws.between(1, 6), 8 * draws.between(1, 7) + draws.between(3, 4) - window.pad_left, 3};
    const int inputs = window.height * 7 * 3, outputs = draws.one_of({5, 64, 70});
    const bool exact = seed % 6 == 0;
    const Weights weights{outputs, {}, draws.numbers(inputs * outputs, -100, 100, exact ? 0x1p-7F : 0.01F)};
    Network network(shape);
    network.add("stem", Convolution{window, weights, draws.one_of({0.0F, -1.0F})}, {Network::input});
    const ExecutorOptions options{.batch = 2, .pixels = PixelType::floats};
    ASSERT_EQ(detail::make_plan(network, options).stages.at(0).weights.planes, exact ? 1 : 7);

    const auto images = draws.numbers(2 * shape.size(), -128, 128, 0x1p-7F);
    const std::vector<float> expected = evaluate(network, {images.begin() + shape.size(), images.end()});
    const std::vector<float> portable = run(detail::portable_kernels(), network, options, images.data(), 2);
    // Either rounds once for each input, at sums of about the root of their number; the points' sums are larger.
    const double tolerance = exact ? 0 : 2 * 0x1p-23 * inputs;
    for (std::size_t i = 0; i < expected.size(); ++i)
      ASSERT_NEAR(portable[expected.size() + i], expected[i], tolerance);
    for (const auto& [name, kernels] : all_kernels()) {
      ASSERT_EQ(run(kernels, network, options, images.data(), 2), portable) << name;
    }
  }
}

TEST(Divisor, DividesExactly) {
  Draws draws(1);
  for (int trial = 0; trial < 10000; ++trial) {
    const int value = draws.between(1, 1 << draws.between(0, 27));
    const int multiple = draws.between(1, INT32_MAX / value) * value;
    for (const int count : {0, multiple - 1, multiple, INT32_MAX}) {
      ASSERT_EQ(detail::Divisor::of(value).quotient(count), count / value);
    }
  }
}

}  // namespace
}  // namespace millrace::bnn::test
