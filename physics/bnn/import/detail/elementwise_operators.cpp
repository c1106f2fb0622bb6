#include <cmath>
#include <numeric>
#include <set>

#include "physics/bnn/import/detail/operators.hpp"

namespace millrace::bnn::detail {
namespace {

/// The constant's value in each channel of x. If it differs within a channel, x becomes a vector or is refused.
Channels per_channel(const Tensor& constant, Activation& x, const Call& call, Builder& builder) {
  const Dims strides = broadcast_strides(constant.dims, x.dims);
  const std::vector<double>& values = constant.values();
  if (values.size() == 1) return values[0];
  call.budget.spend(constant.dims);
  const Shape shape = builder.shape(x.value);
  const std::int64_t channel_stride = x.channels_first ? shape.pixels() : 1;
  for (std::size_t axis = 1; axis < x.dims.size(); ++axis) {
    if (strides[axis] == 1 && std::ssize(values) == shape.channels && x.dims[axis] == shape.channels &&
        strides_of(x.dims)[axis] == channel_stride) {
      return Channels(values);
    }
  }
  call.budget.spend(x.dims);
  std::vector<double> found;
  std::int64_t element = 0;
  bool fits = true;
  for_each_offset(x.dims, strides, 0, [&](std::int64_t at) {
    const std::size_t channel = element++ / channel_stride % shape.channels;
    if (channel == found.size()) found.push_back(values[at]);
    fits = fits && found[channel] == values[at];
  });
  if (fits) return Channels(std::move(found));
  if (x.dims.size() != 2 || shape.pixels() == 1) {
    refuse("a constant of shape ", to_text(constant.dims), " must have one value per channel of ", to_text(x.dims));
  }
  x = as_vector(x, builder);
  return per_channel(constant, x, call, builder);
}

/// Several constants for one x, which any of them may turn into a vector.
std::vector<Channels> per_channel(const std::vector<Tensor>& constants, Activation& x, const Call& call,
                                  Builder& builder) {
  const ValueId before = x.value;
  std::vector<Channels> result;
  result.reserve(constants.size());
  for (const Tensor& constant : constants) result.push_back(per_channel(constant, x, call, builder));
  return x.value == before ? result : per_channel(constants, x, call, builder);
}

Activation defer(const Call& call, Builder& builder, const std::string& why) {
  const Activation& x = call.first_activation();
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (broadcast(call.dims(i), x.dims) != x.dims) refuse(why);
  }
  return x.holding(builder.unsupported(x.value, why));
}

Activation only_if_cancelled(const Call& call, Builder& builder) {
  return defer(call, builder, "this operator is not supported");
}

Activation add_activations(const Call& call, Builder& builder) {
  Activation a = call.activation(0), b = call.activation(1);
  if (a.dims != b.dims) refuse("adding ", to_text(a.dims), " and ", to_text(b.dims), " is not supported");
  const Shape shape = builder.shape(a.value);
  if (shape != builder.shape(b.value) || (a.channels_first != b.channels_first && !has_one_order(shape))) {
    a = as_vector(a, builder);
    b = as_vector(b, builder);
  }
  return a.holding(builder.sum(a.value, builder.affine(b.value, call.node.op == "Sub" ? -1 : 1, 0)));
}

Activation arithmetic(const Call& call, Builder& builder) {
  const std::string_view op = call.node.op;
  const bool constant_first = call.is_constant(0);
  if (!constant_first && !call.is_constant(1)) {
    if (op == "Add" || op == "Sub") return add_activations(call, builder);
    return defer(call, builder, "this operator is supported only with a constant");
  }
  Activation x = call.activation(constant_first);
  const Channels c = per_channel(call.constant(!constant_first), x, call, builder);
  if (op == "Add") return x.holding(builder.affine(x.value, 1, c));
  if (op == "Mul") return x.holding(builder.affine(x.value, c, 0));
  if (op == "Sub")
    return x.holding(constant_first ? builder.affine(x.value, -1, c) : builder.affine(x.value, 1, 0 - c));
  if (constant_first) return defer(call, builder, "only division by a constant is supported");
  return x.holding(builder.emit(Divide{c.floats()}, {x.value}));
}

Activation batch_normalization(const Call& call, Builder& builder) {
  call.node.require("training_mode", 0);
  call.node.require("spatial", 1);
  call.node.find("momentum");
  Activation x = call.activation(0);
  if (x.dims.size() < 2) refuse("the input has no channels");
  const auto parameter = [&](std::size_t i) {
    if (call.dims(i) != Dims{x.dims[1]}) {
      refuse("input ", i + 1, " has the shape ", to_text(call.dims(i)), " for ", x.dims[1], " channels");
    }
    return std::vector<float>(call.constant(i).values().begin(), call.constant(i).values().end());
  };
  const Affine folded = batch_norm(parameter(1), parameter(2), parameter(3), parameter(4),
                                   static_cast<float>(call.node.real("epsilon", 1e-5)));
  Dims dims(x.dims.size() - 1, 1);
  dims[0] = x.dims[1];
  const auto tensor = [&](const std::vector<float>& values) {
    return make_tensor(dims, Number::single, {values.begin(), values.end()});
  };
  const auto terms = per_channel({tensor(folded.scale), tensor(folded.shift)}, x, call, builder);
  return x.holding(builder.affine(x.value, terms[0], terms[1]));
}

Activation as_mask(Activation x) {
  x.mask = true;
  return x;
}

// Every order relation is a sign: x > c is the opposite of c - x >= 0.
Activation compare(const Call& call, Builder& builder) {
  const bool constant_first = call.is_constant(0);
  if (!constant_first && !call.is_constant(1)) {
    return as_mask(defer(call, builder, "only comparison with a constant is supported"));
  }
  Activation x = call.activation(constant_first);
  const Channels c = per_channel(call.constant(!constant_first), x, call, builder);
  const bool strict = !call.node.op.ends_with("OrEqual");
  const double direction = (call.node.op.starts_with("Greater") != constant_first) != strict ? 1 : -1;
  const ValueId sign = builder.bipolar(builder.affine(x.value, direction, c * -direction));
  return as_mask(x.holding(builder.affine(sign, strict ? -0.5 : 0.5, 0.5)));
}

Activation equal(const Call& call, Builder& builder) { return as_mask(only_if_cancelled(call, builder)); }

Activation where(const Call& call, Builder& builder) {
  if (call.is_constant(0) || !call.activation(0).mask || !call.is_constant(1) || !call.is_constant(2)) {
    return defer(call, builder, "only a choice between two constants is supported");
  }
  Activation x = call.activation(0);
  const auto choices = per_channel({call.constant(1), call.constant(2)}, x, call, builder);
  return x.holding(builder.affine(x.value, choices[0] - choices[1], choices[1]));
}

Activation cast(const Call& call, Builder& builder) {
  call.node.find("saturate");
  const Activation& x = call.activation(0);
  const std::int64_t to = call.node.integer("to", 0);
  constexpr std::int64_t float32 = 1, float16 = 10, float64 = 11, bfloat16 = 16;
  if (x.mask || to == float32 || to == float16 || to == float64 || to == bfloat16) return x;
  return defer(call, builder, concat("a cast to element type ", to, " is not supported"));
}

Activation clip(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  const auto low = static_cast<float>(call.number("min", 1, -HUGE_VAL));
  const auto high = static_cast<float>(call.number("max", 2, HUGE_VAL));
  return x.holding(builder.emit(Clip{low, high}, {x.value}));
}

Activation bound(const Call& call, Builder& builder) {
  const bool constant_first = call.is_constant(0);
  if (call.inputs.size() == 2 && constant_first != call.is_constant(1)) {
    Activation x = call.activation(constant_first);
    const Channels c = per_channel(call.constant(!constant_first), x, call, builder);
    const Clip range = call.node.op == "Max" ? Clip{c.floats()[0], HUGE_VALF} : Clip{-HUGE_VALF, c.floats()[0]};
    if (c.uniform()) return x.holding(builder.emit(range, {x.value}));
  }
  return defer(call, builder, "this operator is supported only with one constant number");
}

Activation rectify(const Call& call, Builder& builder) {
  Activation x = call.activation(0);
  Channels slope = 0;
  if (call.node.op == "LeakyRelu") slope = call.node.real("alpha", 0.01);
  if (call.node.op == "PRelu") slope = per_channel(call.constant(1), x, call, builder);
  return x.holding(builder.emit(PRelu{slope.floats()}, {x.value}));
}

Activation bipolar_quant(const Call& call, Builder& builder) {
  Activation x = call.activation(0);
  const Channels scale = per_channel(call.constant(1), x, call, builder);
  return x.holding(builder.affine(builder.bipolar(x.value), scale, 0));
}

Activation quant(const Call& call, Builder& builder) {
  const Quantizer range = quantizer(call);
  Activation x = call.activation(0);
  const auto terms = per_channel({call.constant(1), call.constant(2)}, x, call, builder);
  const Channels &scale = terms[0], &zero_point = terms[1];
  ValueId y = x.value;
  const bool sign_is_kept = range.bipolar && zero_point.is(0) && !scale.any([](double s) { return !(s > 0); });
  if (!sign_is_kept) y = builder.affine(builder.emit(Divide{scale.floats()}, {y}), 1, zero_point);
  if (range.bipolar) {
    y = builder.bipolar(y);
  } else if (range.rounding == "FLOOR" || range.rounding == "CEIL") {
    refuse("attribute \"rounding_mode\" = ", cite(range.rounding), " is supported only on constants");
  } else if (range.low == 0 && range.high == 1) {
    y = builder.affine(builder.bipolar(builder.affine(y, -1, 0.5)), -0.5, 0.5);
  } else {
    if (range.high >= 0x1p22) refuse("more than 22 bits are supported only on constants");
    // Near 1.5 x 2^23 float32 holds only whole numbers, so adding it rounds to even.
    y = builder.emit(Clip{static_cast<float>(range.low), static_cast<float>(range.high)}, {y});
    y = builder.affine(builder.emit(Truncate{}, {builder.affine(y, 1, 0x1.8p23)}), 1, -0x1.8p23);
    builder.declare_whole(y, range.low, range.high);
  }
  return x.holding(builder.affine(builder.affine(y, 1, 0 - zero_point), scale, 0));
}

Activation multi_threshold(const Call& call, Builder& builder) {
  call.node.find("out_dtype");  // what FINN may store the result in
  Activation x = call.activation(0);
  const Tensor& thresholds = call.constant(1);
  const std::string_view layout = call.node.text("data_layout", "NCHW");
  if (layout != "NCHW" && layout != "NHWC" && layout != "NC") {
    refuse("attribute \"data_layout\" = ", cite(layout), " is not supported; NCHW, NHWC and NC are");
  }
  // QONNX's releases differ in where they take the channels of three axes to be.
  if (x.dims.size() != 2 && (x.dims.size() != 4 || layout == "NC") &&
      (thresholds.dims.empty() || thresholds.dims[0] != 1)) {
    refuse("the input ", to_text(x.dims), " does not have the layout ", layout);
  }
  const std::size_t axis = layout == "NCHW" && x.dims.size() > 1 ? 1 : x.dims.size() - 1;
  if (thresholds.dims.size() != 2 || thresholds.values().empty() ||
      (thresholds.dims[0] != 1 && thresholds.dims[0] != x.dims[axis])) {
    refuse("thresholds of shape ", to_text(thresholds.dims), " need a row for each of the ", x.dims[axis],
           " channels of ", to_text(x.dims), ", or one for all");
  }
  call.budget.spend(thresholds.dims);

  // The row of thresholds for each channel of the value, which a flattened or transposed view renumbers.
  Dims dims(x.dims.size() - axis, 1);
  dims[0] = thresholds.dims[0];
  std::vector<double> numbers(dims[0]);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Channels rows = per_channel(make_tensor(dims, Number::integer, std::move(numbers)), x, call, builder);
  Count count{small(thresholds.dims[1]), {}};
  count.thresholds.reserve(call.budget.spend({static_cast<std::int64_t>(rows.size()), count.steps}));
  for (std::size_t channel = 0; channel < rows.size(); ++channel) {
    const auto row = thresholds.values().begin() + static_cast<std::int64_t>(rows[channel]) * count.steps;
    count.thresholds.insert(count.thresholds.end(), row, row + count.steps);
  }
  const ValueId reached = builder.count(x.value, std::move(count));
  return x.holding(builder.affine(reached, call.node.real("out_scale", 1), call.node.real("out_bias", 0)));
}

Activation sign(const Call& call, Builder& builder) {
  return call.activation(0).holding(builder.signum(call.activation(0).value));
}

Activation negate(const Call& call, Builder& builder) {
  const Activation& x = call.activation(0);
  if (call.node.op == "Neg") return x.holding(builder.affine(x.value, -1, 0));
  return x.mask ? as_mask(x.holding(builder.affine(x.value, -1, 1))) : only_if_cancelled(call, builder);
}

Activation dropout(const Call& call, Builder& /*builder*/) {
  call.node.find("ratio");
  call.node.find("seed");
  if (call.has(2) && call.constant(2).scalar() != 0) refuse("training mode is not supported; export after eval()");
  return call.activation(0);
}

Activation softmax(const Call& call, Builder& builder) {
  Activation x = call.activation(0);
  const std::size_t axis = axis_in(call.node.integer("axis", call.opset < 13 ? 1 : -1), x.dims.size());
  if (axis == 0 || x.dims[axis] != builder.shape(x.value).size()) refuse("it must run over all classes of an image");
  x.value = builder.emit(Affine{}, {x.value});
  builder.warn(x.value, "left out, which changes no class; scores and ensembles use the logits before it");
  x.last = true;
  return x;
}

// People write a sign in many ways, such as sign(x) + (x == 0), or y[x >= 0] = 1; y[x < 0] = -1. Each depends only on
// whether x is below, at or above zero, so evaluating the nodes on those three cases finds them all.

const std::set<std::string_view> comparisons = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"};
const std::set<std::string_view> simple_arithmetic = {"Abs", "Add", "And", "Cast", "Mul", "Neg", "Not", "Or", "Sub"};

bool all_known(const SignCases& cases) {
  return std::ranges::all_of(cases.values, [](double value) { return std::isfinite(value); });
}

std::optional<double> only_value(const Tensor& constant, Budget& budget) {
  const std::vector<double>& values = constant.values();
  if (budget.spend(constant.dims) == 0 || !std::isfinite(values[0])) return {};
  if (std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) return {};
  return values[0];
}

std::optional<SignCases> cases_of(const Call& call, const Activation& result) {
  const std::string_view op = call.node.op;
  const bool takes_unknowns = op == "Sign" || op == "Where";
  if (!takes_unknowns && !comparisons.contains(op) && !simple_arithmetic.contains(op)) return {};
  Call on_cases{call.node, {}, call.opset, call.budget};
  std::optional<ValueId> source;
  bool unknown = false, with_zero = false;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.is_constant(i)) {
      const std::optional<double> value = only_value(call.constant(i), call.budget);
      if (!value) return {};
      with_zero = with_zero || (i < 2 && *value == 0);
      on_cases.inputs.emplace_back(make_tensor({}, Number::single, {*value}));
      continue;
    }
    const Activation& x = call.activation(i);
    const SignCases cases = x.cases.value_or(SignCases{x.value, {-HUGE_VAL, 0, HUGE_VAL}});
    if (x.dims != result.dims || x.channels_first != result.channels_first) return {};
    if (source.value_or(cases.source) != cases.source) return {};
    source = cases.source;
    unknown = unknown || !all_known(cases);
    on_cases.inputs.emplace_back(make_tensor({3}, Number::single, {cases.values.begin(), cases.values.end()}));
  }
  if (!source || (unknown && !takes_unknowns && !(comparisons.contains(op) && with_zero))) return {};
  const Tensor folded = fold_constants(on_cases);
  if (folded.values().size() != 3) return {};
  return SignCases{*source, {folded.values()[0], folded.values()[1], folded.values()[2]}};
}

/// Whether the operator only passes on, scales or shifts one input, which keeps a bit a bit.
bool keeps_bits(const Call& call, const Activation& result) {
  const std::string_view op = call.node.op;
  if (op == "Cast") return result.value == call.activation(0).value;
  return op == "Neg" || ((op == "Add" || op == "Sub" || op == "Mul") && (call.is_constant(0) || call.is_constant(1)));
}

}  // namespace

Operator elementwise_operator(std::string_view op) {
  if (op == "Add" || op == "Sub" || op == "Mul" || op == "Div") return arithmetic;
  if (op == "BatchNormalization") return batch_normalization;
  if (op == "BipolarQuant") return bipolar_quant;
  if (op == "Max" || op == "Min") return bound;
  if (op == "Cast") return cast;
  if (op == "Clip") return clip;
  if (op == "Greater" || op == "GreaterOrEqual" || op == "Less" || op == "LessOrEqual") return compare;
  if (op == "Dropout") return dropout;
  if (op == "Equal") return equal;
  if (op == "MultiThreshold") return multi_threshold;
  if (op == "Neg" || op == "Not") return negate;
  if (op == "Quant" || op == "IntQuant") return quant;
  if (op == "Relu" || op == "LeakyRelu" || op == "PRelu") return rectify;
  if (op == "Sign") return sign;
  if (op == "Softmax" || op == "LogSoftmax") return softmax;
  if (op == "Where") return where;
  const std::set<std::string_view> smooth_or_logical{"Abs", "And", "Or", "Pow", "Sigmoid", "Softsign", "Tanh"};
  return smooth_or_logical.contains(op) ? only_if_cancelled : nullptr;
}

Activation with_sign_cases(const Call& call, Activation result, Builder& builder) {
  const std::optional<SignCases> cases = result.last ? std::nullopt : cases_of(call, result);
  if (!cases) return result;
  result.cases = cases;
  const auto [below, at, above] = cases->values;
  if (!all_known(*cases) || (at == below) == (at == above) || keeps_bits(call, result)) return result;
  const double direction = at == above ? 1 : -1;
  const ValueId sign = builder.bipolar(builder.affine(cases->source, direction, 0));
  result.value = builder.affine(sign, direction * (above - below) / 2, (above + below) / 2);
  return result;
}

}  // namespace millrace::bnn::detail
