// People write a sign in many ways, such as sign(x) + (x == 0), or y[x >= 0] = 1; y[x < 0] = -1. Each depends only on
// whether x is below, at or above zero, so evaluating the nodes on those three cases finds them all.

#include <cmath>
#include <functional>
#include <set>

#include "physics/bnn/import/detail/operators.hpp"

namespace millrace::bnn::detail {
namespace {

const std::set<std::string_view> comparisons = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"};
const std::set<std::string_view> arithmetic = {"Abs", "Add", "And", "Cast", "Mul", "Neg", "Not", "Or", "Sub"};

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
  if (!takes_unknowns && !comparisons.contains(op) && !arithmetic.contains(op)) return {};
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
