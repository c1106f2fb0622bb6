#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "physics/bnn/network/resnet18.hpp"
#include "tests/physics/bnn/engine/draws.hpp"
#include "tests/physics/bnn/engine/paths.hpp"
#include "tests/physics/bnn/engine/reference.hpp"

namespace millrace::bnn::test {
namespace {

using detail::StageKind;

/// Any operations in any order. Scales of signs and binary weights are powers of two, so that sums are exact whatever
/// their order; all other numbers round, as the reference's do.
class RandomGraph {
 public:
  explicit RandomGraph(Draws& draws)
      : network({draws.between(1, 8), draws.between(1, 8), draws.one_of({1, 3, 5, 64})}), draws_(draws) {
    ValueId value = Network::input;
    for (int blocks = draws.between(0, 7); blocks > 0; --blocks) value = block(value);
    if (draws.chance(3)) value = head(value);
    network.set_output(value);
  }

  Network network;

 private:
  ValueId add(Operation operation, ValueId input) { return network.add("node", std::move(operation), {input}); }
  ValueId sum(ValueId a, ValueId b) {
    return network.add("add", Add{}, draws_.chance(2) ? std::vector{a, b} : std::vector{b, a});
  }
  ValueId sign(ValueId input) { return add(Sign{draws_.one_of({1.0F, 1.0F, 0.5F})}, input); }
  std::vector<float> per_channel(int channels, int low, int high, float unit) {
    return draws_.numbers(draws_.chance(4) ? 1 : channels, low, high, unit);
  }

  Weights weights(std::int64_t inputs, int outputs) {
    Weights result{outputs, draws_.signs(inputs * outputs)};
    if (draws_.chance(3)) {
      const bool binary = draws_.chance(2);
      for (const std::int8_t sign : std::exchange(result.signs, {})) {
        const int size = binary ? 1 << result.values.size() % outputs % 3 : draws_.between(0, 4);
        result.values.push_back(0.125F * static_cast<float>(sign * size));
      }
    }
    if (draws_.chance(4)) result.scale = per_channel(outputs, -3, 3, 0.1F);
    if (draws_.chance(4)) result.bias = per_channel(outputs, -3, 3, 0.3F);
    return result;
  }

  ValueId convolve(ValueId input, const Window& window, int outputs) {
    const int inputs = window.height * window.width * network.shape(input).channels;
    return add(Convolution{window, weights(inputs, outputs), draws_.one_of({0.0F, 0.0F, 1.0F, -1.0F})}, input);
  }

  ValueId elementwise(ValueId value) {
    const int channels = network.shape(value).channels;
    switch (draws_.between(0, 8)) {
      case 0:
        return add(Divide{per_channel(channels, 1, 7, draws_.one_of({0.3F, -0.3F}))}, value);
      case 1:
        return add(PRelu{per_channel(channels, draws_.one_of({-2, 0}), 2, 0.25F)}, value);
      case 2:
        return add(Clip{draws_.one_of({-1.0F, 0.0F, -INFINITY}), draws_.one_of({2.0F, INFINITY})}, value);
      case 3:
        return add(Truncate{}, value);
      case 4: {
        const int steps = draws_.one_of({1, 3, 15, 16, 37});
        return add(Count{steps, draws_.numbers(steps * draws_.one_of({1, channels}), -12, 12, 0.25F)}, value);
      }
      default:  // Tenths make ties that only the rounding decides.
        return add(Affine{per_channel(channels, -3, 3, 0.1F), per_channel(channels, -9, 9, 0.1F)}, value);
    }
  }

  ValueId some_steps(ValueId value) {
    while (draws_.chance(2)) value = elementwise(value);
    return value;
  }

  ValueId block(ValueId value) {
    const Shape shape = network.shape(value);
    const int outputs = draws_.one_of({2, 16, 40, 64, 64, 100});
    switch (draws_.between(0, 10)) {
      case 0:
        return some_steps(convolve(value, draws_.window(shape, 3), outputs));
      case 1:
        return some_steps(add(MaxPool{draws_.window(shape, 3)}, value));
      case 2:
        return add(AveragePool{draws_.window(shape, 3), draws_.chance(2)}, value);
      case 3:
        return add(PadChannels{draws_.between(0, 20), draws_.between(0, 20)}, value);
      case 4:
        return draws_.chance(2) ? sign(value) : sum(some_steps(value), some_steps(value));
      case 5:
      case 6: {
        const ValueId sums = convolve(sign(some_steps(value)), Window::square(3, 1, 1), shape.channels);
        return some_steps(sum(some_steps(sums), value));
      }
      case 7:
      case 8: {
        if (shape.height < 2 || shape.width < 2) return value;
        const int added = draws_.one_of({0, 7, 64});
        const ValueId sums = convolve(sign(value), Window::square(2, 2, 0), shape.channels + added);
        const ValueId pooled = add(MaxPool{Window::square(2, 2, 0)}, value);
        return sum(sums, added == 0 ? pooled : add(PadChannels{0, added}, pooled));
      }
      default:
        return some_steps(convolve(sign(value), draws_.window(shape, 3), outputs));
    }
  }

  ValueId head(ValueId value) {
    if (draws_.chance(4)) return some_steps(add(Flatten{draws_.chance(2)}, value));
    const bool sign_first = draws_.chance(2);
    if (sign_first) value = sign(value);
    if (!draws_.chance(4)) value = add(Flatten{draws_.chance(2)}, value);
    if (!sign_first) value = sign(some_steps(value));
    return some_steps(add(Dense{weights(network.shape(value).size(), 10)}, value));
  }

  Draws& draws_;
};

TEST(Planner, RandomGraphsGiveTheReferenceInEveryBit) {
  std::set<StageKind> kinds;
  int pooled_shortcuts = 0;
  for (int seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    const Network network = RandomGraph(draws).network;
    const int count = draws.between(1, 3);
    const std::int64_t size = network.input_shape().size();
    const auto bytes = draws.numbers<std::uint8_t>(count * size, 0, 255);
    std::vector<float> floats;
    floats.reserve(bytes.size());
    for (const std::uint8_t byte : bytes) floats.push_back((byte - 128) / 64.0F);
    std::vector<float> expected;
    for (auto image = floats.begin(); image != floats.end(); image += size) {
      for (const float logit : evaluate(network, {image, image + size})) expected.push_back(logit);
    }
    const bool as_bytes = draws.chance(2);
    const ExecutorOptions options{count + draws.between(0, 2), KernelPath::automatic,
                                  as_bytes ? PixelType::bytes : PixelType::floats, synthetic_normalization()};
    for (const auto& [name, kernels] : all_kernels()) {
      const void* images = as_bytes ? static_cast<const void*>(bytes.data()) : floats.data();
      ASSERT_EQ(run(kernels, network, options, images, count), expected) << name;
    }
    for (const detail::Stage& stage : detail::make_plan(network, options).stages) {
      kinds.insert(stage.kind);
      pooled_shortcuts += stage.convolves() && stage.pool_shortcut ? 1 : 0;
    }
  }
  EXPECT_EQ(kinds.size(), static_cast<std::size_t>(StageKind::bit_pool) + 1);
  EXPECT_GT(pooled_shortcuts, 10);
}

TEST(Planner, BatchNormOfAnySignFoldsAroundAPool) {
  // Channel by channel: rising, falling, always +1, always -1. The first two tie at 2.
  Network network({1, 2, 4});
  const ValueId pooled = network.add("pool", MaxPool{Window{1, 2}}, {Network::input});
  const Affine norm = batch_norm({0.3F, -0.3F, 0, 0}, {0, 0, 0, -1}, {2, 2, 2, 2}, {5, 5, 5, 5}, 1e-5F);
  network.add("sign", Sign{}, {network.add("norm", norm, {pooled})});
  std::vector<float> images;
  for (const float largest : {1.0F, 2.0F, 3.0F}) {
    images.insert(images.end(), 4, -7);
    images.insert(images.end(), 4, largest);
  }
  const ExecutorOptions options{.batch = 3, .pixels = PixelType::floats};
  EXPECT_EQ(run(detail::portable_kernels(), network, options, images.data(), 3),
            (std::vector<float>{-1, 1, 1, -1, 1, 1, 1, -1, 1, -1, 1, -1}));
  EXPECT_TRUE(detail::make_plan(network, options).stages[0].steps.empty());
}

TEST(Planner, ResNet18HasOneStageForEachLayerAndCarries16Bits) {
  const detail::Plan plan = detail::make_plan(synthetic_resnet18(), {.normalization = synthetic_normalization()});
  EXPECT_EQ(plan.stages.size(), 1 + 19 + 1U);  // with the reading of the pixels and the writing of the logits
  double bit_products = 0;
  for (const detail::Stage& stage : plan.stages) {
    if (stage.kind == StageKind::bit_convolution) bit_products += stage.multiply_adds;
    if (stage.shortcut == detail::no_tensor) continue;
    EXPECT_EQ(plan.tensors[stage.shortcut].element, detail::Element::int16);
  }
  EXPECT_EQ(bit_products, 1'689'636'864);
  EXPECT_LT(plan.workspace_bytes, 1'300'000U);
}

}  // namespace
}  // namespace millrace::bnn::test
