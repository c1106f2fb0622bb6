#include "physics/bnn/import/detail/builder.hpp"

#include <cmath>
#include <functional>

#include "physics/bnn/import/detail/refuse.hpp"

namespace millrace::bnn::detail {
namespace {

template <class Function>
Channels zip(const Channels& a, const Channels& b, const Function& function) {
  std::vector<double> values(std::max(a.size(), b.size()));
  for (std::size_t channel = 0; channel < values.size(); ++channel) values[channel] = function(a[channel], b[channel]);
  return Channels(std::move(values));
}

}  // namespace

Channels::Channels(std::vector<double> values) : values_(std::move(values)) {
  if (!any([&](double value) { return value != values_[0]; })) values_.resize(1);
}

Channels::Channels(const std::vector<float>& values, double if_empty)
    : Channels(values.empty() ? std::vector{if_empty} : std::vector<double>(values.begin(), values.end())) {}

Channels operator+(const Channels& a, const Channels& b) { return zip(a, b, std::plus()); }
Channels operator-(const Channels& a, const Channels& b) { return zip(a, b, std::minus()); }
Channels operator*(const Channels& a, const Channels& b) { return zip(a, b, std::multiplies()); }
Channels operator/(const Channels& a, const Channels& b) { return zip(a, b, std::divides()); }

Builder::Builder(const Shape& input, Budget& budget)
    : network_(input), budget_(budget), facts_{{{Network::input}, 0}} {}

void Builder::unflatten_input(const Shape& image) {
  if (network_.nodes().size() == 1 && network_.input_shape().pixels() == 1) network_ = Network(image);
}

ValueId Builder::emit(Operation operation, std::vector<ValueId> inputs) {
  ValueId value = 0;
  try {
    value = network_.add(label_, std::move(operation), std::move(inputs));
  } catch (const InputError& error) {
    // The caller names the node, as it does for every error.
    const std::string_view message = error.what();
    const std::string prefix = "node \"" + label_ + "\": ";
    refuse(message.substr(message.starts_with(prefix) ? prefix.size() : 0));
  }
  const Facts& facts = facts_.emplace_back(facts_of(value));
  budget_.spend({static_cast<std::int64_t>(facts.linear.scale.size() + facts.linear.shift.size() + facts.rest.size())});
  return value;
}

Builder::Facts Builder::facts_of(ValueId value) const {
  const Facts& before = facts_[argument(value)];
  const auto mapped = [&](const Channels& scale, const Channels& shift) -> Facts {
    return {{before.linear.source, before.linear.scale * scale, before.linear.shift * scale + shift},
            before.rest * scale + shift};
  };
  if (const auto* affine = as<Affine>(value)) return mapped({affine->scale, 1}, {affine->shift, 0});
  if (const auto* divide = as<Divide>(value)) return mapped(1 / Channels(divide->divisor, 1), 0);
  if (const auto* layer = as<Convolution>(value)) return {{value}, {layer->weights.bias, 0}};
  if (const auto* layer = as<Dense>(value)) return {{value}, {layer->weights.bias, 0}};
  if (as<Add>(value)) return {{value}, before.rest + facts_[argument(value, 1)].rest};
  if (as<MaxPool>(value) || as<AveragePool>(value)) return {{value}, before.rest};
  return {{value}, 0};
}

ValueId Builder::affine(ValueId x, const Channels& scale, const Channels& shift) {
  if (scale.is(1) && shift.is(0)) return x;
  const Linear form = linear(x);
  if (const Sign* sign = as<Sign>(form.source)) {
    const Channels size = form.scale * scale * sign->scale;
    if (size.uniform() && size[0] > 0 && (form.shift * scale + shift).is(0)) {
      if (size.is(sign->scale)) return form.source;
      const ValueId scaled = emit(Sign{static_cast<float>(size[0])}, {argument(form.source)});
      if (warnings_.contains(form.source)) warnings_[scaled] = warnings_[form.source];
      return scaled;
    }
  }
  Affine operation;
  if (!scale.is(1)) operation.scale = scale.floats();
  if (!shift.is(0)) operation.shift = shift.floats();
  return emit(std::move(operation), {x});
}

// Finds a + b where b is a constant, or is (c - a).
std::optional<ValueId> Builder::cancel(ValueId a, ValueId b) {
  const Linear first = linear(a), second = linear(b);
  if (second.scale.is(0)) return affine(a, 1, second.shift);
  if (!as<Add>(second.source)) return {};
  for (const int side : {0, 1}) {
    const Linear term = linear(argument(second.source, side));
    if (term.source == first.source && (first.scale + second.scale * term.scale).is(0)) {
      const Channels shift = first.shift + second.scale * term.shift + second.shift;
      return affine(argument(second.source, 1 - side), second.scale, shift);
    }
  }
  return {};
}

ValueId Builder::sum(ValueId a, ValueId b) {
  const Linear first = linear(a), second = linear(b);
  if (first.source == second.source && (first.scale + second.scale).is(0)) {
    return affine(first.source, 0, first.shift + second.shift);
  }
  if (const auto left = cancel(a, b)) return *left;
  if (const auto left = cancel(b, a)) return *left;
  return emit(Add{}, {a, b});
}

ValueId Builder::unsupported(ValueId x, const std::string& why) {
  const ValueId value = emit(Truncate{}, {x});
  errors_[value] = {label_, why};
  return value;
}

Network Builder::finish(ValueId output, std::vector<std::string>& warnings) {
  const std::vector<Node>& nodes = network_.nodes();
  std::vector<bool> needed(nodes.size());
  needed[output] = true;
  for (ValueId value = output; value > 0; --value) {
    for (const ValueId input : nodes[value].inputs) needed[input] = needed[input] || needed[value];
  }
  for (const auto& [value, error] : errors_) {
    if (needed[value]) refuse(error.label, ": ", error.text);
  }
  std::map<std::string, std::vector<std::string>> labels;
  for (const auto& [value, warning] : warnings_) {
    if (!needed[value]) continue;
    std::vector<std::string>& list = labels[warning.text];
    if (list.empty() || list.back() != warning.label) list.push_back(warning.label);
  }
  for (const auto& [text, list] : labels) {
    warnings.push_back(concat(list[0], list.size() > 1 ? concat(" and ", list.size() - 1, " more") : "", ": ", text));
  }

  // Leave out the rest, which may hold large weights and values that cannot be computed.
  Network result(network_.input_shape());
  std::vector<ValueId> renumbered(nodes.size(), Network::input);
  for (ValueId value = 1; value <= output; ++value) {
    if (!needed[value]) continue;
    std::vector<ValueId> inputs;
    for (const ValueId input : nodes[value].inputs) inputs.push_back(renumbered[input]);
    renumbered[value] = result.add(nodes[value].name, nodes[value].operation, std::move(inputs));
  }
  return result;
}

}  // namespace millrace::bnn::detail
