#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "core/build_config.hpp"
#include "core/error.hpp"
#include "physics/bnn/engine/plan/fusion.hpp"

namespace millrace::bnn::detail {
namespace {

/// What is known of a stage's values, to store them in 16 bits where that is exact.
struct Range {
  double bound = std::numeric_limits<double>::infinity();
  bool whole = false;

  static Range of(const PlannedTensor& tensor) {
    return tensor.element == Element::int16 ? Range{tensor.bound, true} : Range{};
  }
  bool fits_int16() const { return whole && bound <= std::numeric_limits<std::int16_t>::max(); }
};

struct OpenStage : Stage {
  Range range{};

  void append(const std::vector<Step>& more) {
    for (const Step& step : more) {
      const bool scales = step.kind == StepKind::multiply;
      const auto neutral = [&](float operand) { return operand == (scales ? 1.0F : 0.0F); };
      if ((scales || step.kind == StepKind::add) && std::all_of(step.operand.begin(), step.operand.end(), neutral)) {
        continue;
      }
      steps.push_back(step);
      range = step.kind == StepKind::truncate ? Range{range.bound, true} : Range{};
    }
  }
};

std::vector<float> byte_values(const Normalization& normalization, int channels) {
  for (const std::size_t size : {normalization.mean.size(), normalization.deviation.size()}) {
    if (size != 1 && std::cmp_not_equal(size, channels)) {
      throw InputError(fmt::format("{} means or deviations do not fit images of {} channels", size, channels));
    }
  }
  std::vector<float> values;
  for (std::size_t channel = 0; channel < std::max(normalization.mean.size(), normalization.deviation.size());
       ++channel) {
    const float mean = normalization.mean[channel % normalization.mean.size()];
    const float deviation = normalization.deviation[channel % normalization.deviation.size()];
    for (int byte = 0; byte < 256; ++byte) {
      values.push_back((static_cast<float>(byte) / normalization.divisor - mean) / deviation);
      if (!std::isfinite(values.back())) throw InputError("the normalisation of the pixels is not finite");
    }
  }
  return values;
}

/// Visits the nodes in order. Each that no earlier stage has absorbed opens a stage, which absorbs what it can.
class Planner {
 public:
  Planner(const Network& network, const ExecutorOptions& options)
      : nodes_(network.nodes()),
        uses_(network),
        normalization_(options.normalization),
        tensor_of_(nodes_.size(), no_tensor),
        absorbed_(nodes_.size()) {
    const Shape& image = network.input_shape();
    const Shape& result = network.shape(network.output());
    const bool bytes = options.pixels == PixelType::bytes;
    if (bytes) plan_.byte_values = byte_values(normalization_, image.channels);
    add_tensor({bytes ? Element::byte : Element::float32, image, image.channels});
    add_tensor({Element::float32, result, result.channels});
    if (!bytes) tensor_of_[Network::input] = images_tensor;
    for (ValueId value = 1; value <= network.output(); ++value) {
      if (uses_.readers(value).empty() || absorbed_[value] || uses_.fused_into_shortcut(value)) continue;
      try {
        visit(value);
      } catch (const InputError& error) {
        throw InputError(fmt::format("node \"{}\": {}", nodes_[value].name, error.what()));
      }
    }
    const TensorId last = tensor(network.output());
    plan_.stages.push_back({.input = last, .shape = result, .stored = logits_tensor});
  }

  Plan take() { return std::move(plan_); }

 private:
  TensorId add_tensor(const PlannedTensor& tensor) {
    plan_.tensors.push_back(tensor);
    return static_cast<TensorId>(plan_.tensors.size()) - 1;
  }
  TensorId add_bits(const Shape& shape, float magnitude) {
    return add_tensor({Element::bit, shape, round_up(shape.channels, group_channels), magnitude});
  }

  TensorId as_floats(TensorId source) {
    const PlannedTensor from = plan_.tensors[source];
    if (from.element == Element::float32) return source;
    const TensorId floats = add_tensor({Element::float32, from.shape, from.shape.channels});
    const StageKind kind = from.element == Element::byte ? StageKind::normalize : StageKind::copy;
    plan_.stages.push_back({.kind = kind, .input = source, .shape = from.shape, .stored = floats});
    return floats;
  }

  /// Bytes become floats only if a stage needs them so.
  TensorId tensor(ValueId value) {
    if (value == Network::input && tensor_of_[value] == no_tensor) tensor_of_[value] = as_floats(images_tensor);
    return tensor_of_[value];
  }

  void visit(ValueId value) {
    const Node& node = nodes_[value];
    ValueId source = node.inputs[0];
    OpenStage stage;
    stage.shape = node.shape;
    if (uses_.as<Convolution>(value) != nullptr || uses_.as<Dense>(value) != nullptr) {
      open_convolution(stage, value);
      return close(stage, value);
    }
    if (uses_.fused_into_shortcut(source)) source = node.inputs[1];
    stage.input = tensor(source);
    const PlannedTensor input = plan_.tensors[stage.input];
    stage.range = Range::of(input);
    if (auto path = uses_.sign_path(value)) {
      stage.shape = input.shape;
      return close_with_sign(stage, *path);
    }
    if (const auto* flatten = uses_.as<Flatten>(value)) {
      if (nodes_[source].shape.pixels() == 1 || uses_.only_dense_reads(value)) {
        tensor_of_[value] = stage.input;
        return;
      }
      stage.kind = flatten->channels_first ? StageKind::flatten_channels : StageKind::flatten_rows;
    } else if (const auto* pool = uses_.as<MaxPool>(value)) {
      if (input.element == Element::bit) {
        tensor_of_[value] = pool_bits(stage.input, value, {});
        return;
      }
      stage.kind = StageKind::max_pool;
      stage.window = pool->window;
    } else if (const auto* mean = uses_.as<AveragePool>(value)) {
      stage.kind = mean->count_padding ? StageKind::average_pool_with_padding : StageKind::average_pool;
      stage.window = mean->window;
      stage.range = {};
    } else if (const auto* pad = uses_.as<PadChannels>(value)) {
      stage.first_channel = pad->before;
    } else if (const auto* count = uses_.as<Count>(value)) {
      stage.kind = StageKind::count;
      stage.weights = pack_thresholds(*count, stage.shape.channels);
      stage.range = {static_cast<double>(count->steps), true};
    } else {
      absorb(stage, source, value);
    }
    close(stage, value);
  }

  void open_convolution(OpenStage& stage, ValueId value) {
    const ValueId source = nodes_[value].inputs[0];
    const auto* convolution = uses_.as<Convolution>(value);
    const Weights& weights = convolution != nullptr ? convolution->weights : uses_.as<Dense>(value)->weights;
    const Shape input = source == Network::input ? nodes_[source].shape : plan_.tensors[tensor(source)].shape;
    Filter filter{weights, convolution != nullptr ? convolution->window : Window::covering(input), input, stage.shape};
    const auto* flatten = uses_.as<Flatten>(source);
    if (flatten != nullptr && flatten->channels_first && uses_.only_dense_reads(source)) {
      filter.flattened_channels = nodes_[nodes_[source].inputs[0]].shape.channels;
    }
    stage.window = filter.window;
    stage.pad_value = convolution != nullptr ? convolution->pad_value : 0;
    stage.multiply_adds = static_cast<double>(stage.shape.size()) * filter.inputs();

    auto magnitudes = shared_magnitudes(weights);
    if (magnitudes && source == Network::input && !plan_.byte_values.empty() && suits_bytes(filter)) {
      read_bytes(stage, filter);
      stage.append({{StepKind::multiply, *magnitudes}});
    } else if (const PlannedTensor from = plan_.tensors[tensor(source)];
               magnitudes && from.element == Element::bit &&
               (stage.pad_value == 0 || std::abs(stage.pad_value) == from.magnitude)) {
      stage.kind = StageKind::bit_convolution;
      stage.input = tensor(source);
      stage.weights = pack_for_bits(filter, static_cast<int>(stage.pad_value / from.magnitude));
      stage.range = {static_cast<double>(filter.inputs()), true};
      for (float& magnitude : *magnitudes) magnitude *= from.magnitude;
      stage.append({{StepKind::multiply, *magnitudes}});
    } else {
      stage.kind = StageKind::real_convolution;
      stage.input = as_floats(tensor(source));
      const bool quads = plan_.tensors[stage.input].stride == input.channels && suits_quads(filter);
      stage.weights = quads ? pack_for_quads(filter) : pack_for_reals(filter);
      if (quads) stage.multiply_adds *= 273.0 / 588;  // The profile rates what is computed.
    }
    stage.append({{StepKind::multiply, weights.scale}, {StepKind::add, weights.bias}});
  }

  /// Binary weights on the image's bytes, with up to 4 colours and 128 taps, give exact integer sums, which the scales
  /// multiply once. In float32 each term would be rounded.
  void read_bytes(OpenStage& stage, const Filter& filter) {
    const Shape words = byte_words_shape(filter);
    stage.kind = StageKind::byte_convolution;
    stage.input = add_tensor({Element::byte, words, words.channels});
    Window along_rows = filter.window;
    along_rows.stride_y = 1;
    plan_.stages.push_back({StageKind::byte_words, images_tensor, words, along_rows});
    plan_.stages.back().stored = stage.input;
    stage.window = {filter.window.height, 1, filter.window.stride_y, 1};
    stage.weights = pack_for_bytes(filter, stage.pad_value, normalization_);
    const auto [low, high] = std::minmax_element(plan_.byte_values.begin(), plan_.byte_values.end());
    stage.range.bound = 1 + 1.0 * filter.inputs() * std::max({-*low, *high, std::abs(stage.pad_value)});
  }

  /// Makes `reader`, which reads the stage's value `value`, part of its epilogue if it can be.
  bool absorb(OpenStage& stage, ValueId value, ValueId reader) {
    if (const auto steps = steps_of(nodes_[reader].operation)) {
      stage.append(*steps);
      return true;
    }
    if (uses_.as<Add>(reader) == nullptr || stage.shortcut != no_tensor) return false;
    const std::vector<ValueId>& terms = nodes_[reader].inputs;
    const ShortcutSource source = uses_.shortcut_source(terms[terms[0] == value ? 1 : 0]);
    const TensorId shortcut = tensor(source.value);
    if (shortcut == no_tensor) return false;
    const PlannedTensor& added = plan_.tensors[shortcut];
    // Convolutions load whole groups of numbers, from the workspace, where they are aligned.
    if (stage.convolves() &&
        (added.element == Element::bit || added.stride % group_channels != 0 || shortcut == images_tensor)) {
      return false;
    }
    stage.shortcut = shortcut;
    stage.pool_shortcut = source.pooled;
    stage.steps.push_back({StepKind::add_shortcut});
    stage.range = {stage.range.bound + Range::of(added).bound, stage.range.whole && Range::of(added).whole};
    return true;
  }

  void close(OpenStage& stage, ValueId value) {
    for (auto reader = uses_.only_reader(value); reader && absorb(stage, value, *reader);
         reader = uses_.only_reader(value)) {
      value = *reader;
      absorbed_[value] = true;
    }
    std::vector<ValueId> readers = uses_.readers(value);
    std::optional<SignPath> path;
    for (auto reader = readers.begin(); reader != readers.end(); ++reader) {
      path = uses_.sign_path(*reader);
      if (!path) continue;
      readers.erase(reader);
      break;
    }
    if (readers.size() == 1 && uses_.as<Truncate>(readers[0]) != nullptr &&
        Range{stage.range.bound, true}.fits_int16()) {
      value = readers[0];
      absorbed_[value] = true;
      stage.range.whole = true;
    }
    if (!readers.empty()) {
      const int stride = round_up(stage.shape.channels, stage.convolves() ? group_channels : 1);
      const Element element = stage.range.fits_int16() ? Element::int16 : Element::float32;
      tensor_of_[value] = stage.stored = add_tensor({element, stage.shape, stride, 1, stage.range.bound});
    }
    if (path) return close_with_sign(stage, *path);
    plan_.stages.push_back(std::move(stage));
  }

  void close_with_sign(OpenStage& stage, SignPath& path) {
    if (stage.stored == no_tensor) {
      const auto foldable = std::find_if_not(stage.steps.rbegin(), stage.steps.rend(), monotone).base();
      path.steps.insert(path.steps.begin(), foldable, stage.steps.end());
      stage.steps.erase(foldable, stage.steps.end());
    }
    fold_into_thresholds(path.steps, stage);
    for (const ValueId node : path.nodes) absorbed_[node] = true;
    const ValueId sign = path.nodes.back();
    if (stage.kind == StageKind::copy && stage.stored == no_tensor && stage.steps.empty() && !path.pool &&
        plan_.tensors[stage.input].shape == stage.shape && uses_.only_dense_reads(sign)) {
      flatten_thresholds(stage);
    }
    const TensorId bits = stage.bits = add_bits(stage.shape, uses_.as<Sign>(sign)->scale);
    plan_.stages.push_back(std::move(stage));
    tensor_of_[sign] = path.pool ? pool_bits(bits, *path.pool, path.steps_after_pool) : bits;
  }

  /// The sign of a maximum is the OR of the signs, or their AND where the steps between them reverse the order.
  TensorId pool_bits(TensorId bits, ValueId pool, const std::vector<Step>& steps_before_sign) {
    Stage stage{StageKind::bit_pool, bits, nodes_[pool].shape, uses_.as<MaxPool>(pool)->window};
    stage.bits = add_bits(stage.shape, plan_.tensors[bits].magnitude);
    stage.flips = falling_channels(steps_before_sign, stage.shape.channels);
    plan_.stages.push_back(std::move(stage));
    return plan_.stages.back().bits;
  }

  const std::vector<Node>& nodes_;
  Uses uses_;
  const Normalization& normalization_;
  std::vector<TensorId> tensor_of_;
  std::vector<bool> absorbed_;
  Plan plan_;
};

/// Whether the stage can store over its shortcut, which halves a processor's traffic. On a GPU, the spare threads of a
/// last tile would read what others write.
bool can_add_in_place(const Plan& plan, const Stage& stage) {
  if (MILLRACE_BACKEND_CUDA || stage.shortcut <= logits_tensor || stage.stored <= logits_tensor) return false;
  const PlannedTensor &from = plan.tensors[stage.shortcut], &to = plan.tensors[stage.stored];
  return stage.kind == StageKind::bit_convolution && !stage.pool_shortcut && from.element == to.element &&
         from.stride == to.stride;
}

/// Sets the tensors' offsets and the workspace's size. Tensors that are never alive together share memory.
void place_tensors(Plan& plan) {
  constexpr int alignment = 64;
  std::vector<const Stage*> last_use(plan.tensors.size());
  for (const Stage& stage : plan.stages) {
    for (const TensorId id : {stage.input, stage.shortcut, stage.stored, stage.bits}) {
      if (id != no_tensor) last_use[id] = &stage;
    }
  }
  std::map<std::size_t, std::size_t> taken;  // from begin to end
  for (const Stage& stage : plan.stages) {
    const bool in_place = can_add_in_place(plan, stage) && last_use[stage.shortcut] == &stage;
    if (in_place) {
      plan.tensors[stage.stored].offset = plan.tensors[stage.shortcut].offset;
      last_use[stage.shortcut] = nullptr;
    }
    for (const TensorId id : {in_place ? no_tensor : stage.stored, stage.bits}) {
      if (id <= logits_tensor) continue;
      PlannedTensor& tensor = plan.tensors[id];
      const std::size_t bytes = round_up(tensor.bytes(), alignment);
      for (const auto& [begin, end] : taken) {
        if (tensor.offset + bytes <= begin) break;
        tensor.offset = end;
      }
      taken[tensor.offset] = tensor.offset + bytes;
      plan.workspace_bytes = std::max(plan.workspace_bytes, tensor.offset + bytes);
    }
    for (const TensorId id : {stage.input, stage.shortcut, stage.stored, stage.bits}) {
      if (id > logits_tensor && last_use[id] == &stage) taken.erase(plan.tensors[id].offset);
    }
  }
}

}  // namespace

Plan make_plan(const Network& network, const ExecutorOptions& options) {
  if (options.batch < 1) throw InputError(fmt::format("the batch is {}; it must be positive", options.batch));
  Plan plan = Planner(network, options).take();
  // Kernels count a batch's pixels in an int.
  constexpr std::int64_t max_pixels = std::int64_t{1} << 30;
  for (const PlannedTensor& tensor : plan.tensors) {
    if (tensor.shape.pixels() * options.batch > max_pixels) {
      throw InputError(fmt::format("a batch of {} has more than 2^30 pixels of {} x {}; make it smaller", options.batch,
                                   tensor.shape.height, tensor.shape.width));
    }
  }
  for (Stage& stage : plan.stages) find_whole_numbers(plan.tensors, stage);
  place_tensors(plan);
  return plan;
}

}  // namespace millrace::bnn::detail
