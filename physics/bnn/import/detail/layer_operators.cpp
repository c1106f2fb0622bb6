#include "physics/bnn/import/detail/operators.hpp"
#include "physics/bnn/import/detail/refuse.hpp"

namespace millrace::bnn::detail {
namespace {

Dims checked_list(const OnnxNode& node, const char* key, const Dims& fallback, int least) {
  Dims values = node.integers(key, fallback);
  const auto bad = [&](std::int64_t value) { return value < least || value > max_extent; };
  if (values.size() != fallback.size() || std::ranges::any_of(values, bad)) {
    refuse("attribute ", cite(key), " = ", to_text(values), " must be ", fallback.size(), " numbers from ", least,
           " to ", max_extent);
  }
  return values;
}

Window window_of(const OnnxNode& node, const Dims& kernel, const Shape& input) {
  const Dims strides = checked_list(node, "strides", {1, 1}, 1);
  Dims pads = checked_list(node, "pads", {0, 0, 0, 0}, 0);
  const std::string_view mode = node.text("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
    for (const int axis : {0, 1}) {
      const std::int64_t extent = axis == 0 ? input.height : input.width;
      const std::int64_t total =
          std::max<std::int64_t>((extent - 1) / strides[axis] * strides[axis] + kernel[axis] - extent, 0);
      pads[axis] = (total + (mode == "SAME_LOWER")) / 2;
      pads[axis + 2] = total - pads[axis];
    }
  } else if (mode == "VALID") {
    pads = {0, 0, 0, 0};
  } else if (mode != "NOTSET") {
    refuse("attribute \"auto_pad\" = ", cite(mode), " is not supported");
  }
  return {small(kernel[0]), small(kernel[1]), small(strides[0]), small(strides[1]),
          small(pads[0]),   small(pads[1]),   small(pads[2]),    small(pads[3])};
}

std::vector<float> bias_of(const Call& call, std::int64_t outputs, double factor) {
  if (!call.has(2)) return {};
  broadcast_strides(call.dims(2), {1, outputs});
  return (Channels(call.constant(2).values()) * factor).floats();
}

// Groups and dilation become zeros in a full kernel.
Activation convolution(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Shape input = image_shape(x, builder);
  const Tensor& w = call.constant(1);
  const std::int64_t groups = call.node.integer("group", 1);
  if (w.dims.size() != 4 || w.values().empty() || groups < 1 || w.dims[0] % groups != 0 ||
      w.dims[1] * groups != input.channels) {
    refuse("weights of shape ", to_text(w.dims), " in ", groups, " group(s) do not fit the input ", to_text(x.dims));
  }
  const Dims taps{w.dims[2], w.dims[3]}, dilations = checked_list(call.node, "dilations", {1, 1}, 1);
  if (call.node.integers("kernel_shape", taps) != taps) {
    refuse("attribute \"kernel_shape\" does not fit weights of shape ", to_text(w.dims));
  }
  const std::int64_t outputs = w.dims[0];
  const Dims full{(taps[0] - 1) * dilations[0] + 1, (taps[1] - 1) * dilations[1] + 1, input.channels, outputs};
  WeightedLayer layer{window_of(call.node, full, input), 0, {.outputs = static_cast<int>(outputs)}};
  layer.weights.values.resize(call.budget.spend(full));
  layer.weights.bias = bias_of(call, outputs, 1);
  const Dims to = strides_of(full);
  auto next = w.values().begin();
  for_each_offset({groups, outputs / groups, w.dims[1], taps[0], taps[1]},
                  {outputs / groups + w.dims[1] * to[2], 1, to[2], dilations[0] * to[0], dilations[1] * to[1]}, 0,
                  [&](std::int64_t at) { layer.weights.values[at] = static_cast<float>(*next++); });
  return as_image(builder.apply(std::move(layer), x.value), x, builder);
}

Activation dense(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Tensor& w = call.constant(1);
  const bool gemm = call.node.op == "Gemm", transposed = gemm && call.node.integer("transB", 0) != 0;
  if (gemm) call.node.require("transA", 0);
  const double alpha = gemm ? call.node.real("alpha", 1) : 1, beta = gemm ? call.node.real("beta", 1) : 1;
  const Shape input = builder.shape(x.value);
  if (w.dims.size() != 2 || w.values().empty() || x.dims.size() < 2 || x.dims.back() != w.dims[transposed]) {
    refuse("weights of shape ", to_text(w.dims), " do not fit the input ", to_text(x.dims));
  }
  if (x.dims.back() != input.size()) refuse("the input ", to_text(x.dims), " must be one row for each image");

  const std::int64_t outputs = w.dims[!transposed];
  const std::int64_t row = transposed ? 1 : outputs, column = transposed ? input.size() : 1;
  WeightedLayer layer{{}, 0, {.outputs = static_cast<int>(outputs)}};
  layer.weights.values.reserve(call.budget.spend(w.dims));
  if (gemm) layer.weights.bias = bias_of(call, outputs, beta);
  const Dims strides =
      x.channels_first ? Dims{row, input.pixels() * row, column} : Dims{input.channels * row, row, column};
  for_each_offset({input.pixels(), input.channels, outputs}, strides, 0,
                  [&](std::int64_t at) { layer.weights.values.push_back(static_cast<float>(alpha * w.values()[at])); });
  Activation result = x.holding(builder.apply(std::move(layer), x.value));
  result.dims.back() = outputs;
  return result;
}

/// The padding to add so that a last, partial window counts, if it starts inside the image.
int ceiling_padding(std::int64_t extent, int kernel, int stride, int before, int after) {
  const std::int64_t span = extent + before + after - kernel;
  if (span % stride == 0 || span + stride <= 0) return 0;
  const std::int64_t last_start = (span + stride - 1) / stride * stride;
  return last_start >= extent + before ? 0 : static_cast<int>(last_start - span);
}

Activation pool(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const Shape input = image_shape(x, builder);
  const OnnxNode& node = call.node;
  const bool maximum = node.op.ends_with("MaxPool");
  Window window = Window::covering(input);
  bool count_padding = false;
  if (!node.op.starts_with("Global")) {
    window = window_of(node, checked_list(node, "kernel_shape", {0, 0}, 1), input);
    if (node.integers("dilations", {1, 1}) != Dims{1, 1}) refuse("attribute \"dilations\" is supported only as 1");
    if (maximum) node.find("storage_order");  // of the indices, which nothing may use
    count_padding = !maximum && node.integer("count_include_pad", 0) != 0 &&
                    window.pad_top + window.pad_left + window.pad_bottom + window.pad_right > 0;
    if (node.integer("ceil_mode", 0) != 0) {
      const int rows = ceiling_padding(input.height, window.height, window.stride_y, window.pad_top, window.pad_bottom);
      const int columns =
          ceiling_padding(input.width, window.width, window.stride_x, window.pad_left, window.pad_right);
      if (count_padding && rows + columns > 0) refuse("attribute \"ceil_mode\" is not supported with counted padding");
      window.pad_bottom += rows;
      window.pad_right += columns;
    }
  }
  const Operation operation = maximum ? Operation(MaxPool{window}) : AveragePool{window, count_padding};
  return as_image(builder.emit(operation, {x.value}), x, builder);
}

}  // namespace

const OperatorTable& layer_operators() {
  static const OperatorTable table = {{"Conv", convolution},      {"Gemm", dense},       {"MatMul", dense},
                                      {"MaxPool", pool},          {"AveragePool", pool}, {"GlobalMaxPool", pool},
                                      {"GlobalAveragePool", pool}};
  return table;
}

}  // namespace millrace::bnn::detail
