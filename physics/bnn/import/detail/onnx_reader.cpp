#include <filesystem>
#include <set>

#include "physics/bnn/import/detail/operators.hpp"

namespace millrace::bnn::detail {
namespace {

constexpr std::int64_t oldest_opset = 7;  // earlier ones broadcast differently
constexpr std::int64_t max_held_values = std::int64_t{1} << 29;

bool in_known_domain(const OnnxNode& node) {
  if (node.domain.empty() || node.domain == "ai.onnx") return true;
  return (node.op == "BipolarQuant" || node.op == "Quant" || node.op == "IntQuant" || node.op == "MultiThreshold" ||
          node.op == "XnorPopcountMatMul") &&
         (node.domain == "qonnx.custom_op.general" || node.domain == "onnx.brevitas" ||
          node.domain == "finn.custom_op.general");
}

struct Image {
  std::string_view name;
  Shape shape;
  Activation activation;
};

Image image_input(const OnnxGraph& graph) {
  std::vector<const OnnxPort*> ports;
  for (const OnnxPort& port : graph.inputs) {
    if (!graph.initializers.contains(port.name)) ports.push_back(&port);
  }
  if (ports.size() != 1)
    refuse("the graph has ", ports.size(), " inputs without stored values; it needs one, the image");
  const OnnxPort& port = *ports[0];
  try {
    const Number number = number_of(port.element_type);
    if (number != Number::single && number != Number::twice) refuse("it must hold floating-point numbers");
    Dims dims = port.dims;
    if (dims.size() < 2 || dims.size() > 4) refuse("it needs 2 to 4 axes, the batch first, but has ", to_text(dims));
    if (std::any_of(dims.begin() + 1, dims.end(), [](std::int64_t extent) { return extent < 1; })) {
      refuse("only the batch may be left open in ", to_text(dims), "; export with a fixed image size");
    }
    // Images do not affect each other, so a graph that takes any batch is read as taking one image.
    dims[0] = small(std::max<std::int64_t>(dims[0], 1));
    count_of({dims.begin() + 1, dims.end()});
    const auto extent = [&](int axis) { return static_cast<int>(dims[axis]); };
    const bool channels_last = dims.size() == 4 && dims[1] > 4 && dims[3] <= 4 && dims[2] > dims[3];
    const Shape shape = dims.size() == 2   ? Shape{1, 1, extent(1)}
                        : dims.size() == 3 ? Shape{extent(1), extent(2), 1}
                        : channels_last    ? Shape{extent(1), extent(2), extent(3)}
                                           : Shape{extent(2), extent(3), extent(1)};
    return {port.name, shape, {Network::input, dims, !channels_last}};
  } catch (const InputError& error) {
    refuse("input ", cite(port.name), ": ", error.what());
  }
}

/// Runs through the nodes in order: those on constants are evaluated, and the others go to the builder.
class Interpreter {
 public:
  Interpreter(std::string_view bytes, const FileReader& read_beside)
      : graph_(parse_onnx(bytes)),
        image_(image_input(graph_)),
        builder_(image_.shape, budget_),
        read_beside_(read_beside) {
    if (graph_.opset < oldest_opset)
      refuse("opset ", graph_.opset, " is too old; export with ", oldest_opset, " or later");
    if (graph_.outputs.size() != 1)
      refuse("the graph has ", graph_.outputs.size(), " outputs; it needs one, the logits");
    budget_.earn(bytes.size());
    values_[image_.name] = image_.activation;
  }

  Network run(std::vector<std::string>& warnings) {
    for (const OnnxNode* node : needed_nodes()) {
      try {
        builder_.begin(node->label());
        interpret(*node);
      } catch (const InputError& error) {
        refuse(node->label(), ": ", error.what());
      }
    }
    const OnnxPort& port = graph_.outputs[0];
    const auto found = values_.find(port.name);
    const Activation* logits = found == values_.end() ? nullptr : std::get_if<Activation>(&found->second);
    if (!logits) refuse("the output ", cite(port.name), " is not computed from the image");
    const bool in_order = !logits->channels_first || has_one_order(builder_.shape(logits->value));
    Network network = builder_.finish(in_order ? logits->value : as_vector(*logits, builder_).value, warnings);
    for (std::size_t axis = 1; axis < port.dims.size() && port.dims.size() == logits->dims.size(); ++axis) {
      if (port.dims[axis] > 0 && port.dims[axis] != logits->dims[axis]) {
        refuse("the output is declared as ", to_text(port.dims), ", but the nodes give ", to_text(logits->dims));
      }
    }
    return network;
  }

 private:
  /// Also counts the uses of each tensor.
  std::vector<const OnnxNode*> needed_nodes() {
    std::vector<const OnnxNode*> needed;
    std::set<std::string_view> defined{image_.name};
    uses_[graph_.outputs[0].name] = 1;
    // NOLINTNEXTLINE(modernize-loop-convert): Clang 14 cannot parse libstdc++'s views
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      for (const std::string_view name : node->outputs) {
        if (!name.empty() && (graph_.initializers.contains(name) || !defined.insert(name).second)) {
          refuse(node->label(), ": tensor ", cite(name), " is defined twice");
        }
      }
      if (std::ranges::none_of(node->outputs, [&](std::string_view name) { return uses_.contains(name); })) continue;
      needed.push_back(&*node);
      for (const std::string_view name : node->inputs) {
        if (!name.empty()) ++uses_[name];
      }
    }
    std::ranges::reverse(needed);
    return needed;
  }

  void interpret(const OnnxNode& node) {
    if (!in_known_domain(node)) refuse("this operator of the domain ", cite(node.domain), " is not supported");
    Call call{node, {}, graph_.opset, budget_};
    for (const std::string_view name : node.inputs) {
      call.inputs.push_back(name.empty() ? std::nullopt : std::optional(take(name)));
    }
    GraphValue result = evaluate(call);
    node.refuse_unread_attributes();
    for (std::size_t i = 1; i < node.outputs.size(); ++i) {
      if (uses_.contains(node.outputs[i])) refuse("only its first output is supported");
    }
    hold(node.outputs[0], std::move(result));
  }

  GraphValue evaluate(const Call& call) {
    const std::string_view op = call.node.op;
    if (op == "Constant") return constant(call.node);
    if (op == "ConstantOfShape") return filled(call);
    if (op == "Shape") return shape_of(call);
    if (op == "CastLike" && call.is_constant(0)) return fold_constants(call);
    bool on_image = false;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.has(i) || call.is_constant(i)) continue;
      if (call.activation(i).last && op != "Identity" && op != "Cast")
        refuse("a softmax is supported only as the last node");
      on_image = true;
    }
    if (!on_image && call.has(0)) return fold_constants(call);
    for (const Operator apply : {elementwise_operator(op), layer_operator(op)}) {
      if (apply) return with_sign_cases(call, apply(call, builder_), builder_);
    }
    refuse("this operator is not supported");
  }

  Tensor constant(const OnnxNode& node) {
    if (node.attributes.size() != 1) refuse("it needs one attribute, its value");
    const std::string_view key = node.attributes.begin()->first;
    const OnnxAttribute& value = *node.find(key);
    if (key == "value" && value.tensor) return decode(*value.tensor);
    if (key == "value_float") return make_tensor({}, Number::single, {node.real(key, 0)});
    if (key == "value_int") return make_tensor({}, Number::integer, {static_cast<double>(node.integer(key, 0))});
    if (key == "value_floats") return make_tensor({std::ssize(value.reals)}, Number::single, value.reals);
    if (key == "value_ints") return list_of(value.integers);
    refuse("attribute ", cite(key), " is not supported");
  }

  Tensor filled(const Call& call) {
    const OnnxAttribute* value = call.node.find("value");
    if (value && !value->tensor) refuse("attribute \"value\" has the wrong type");
    const Tensor one = value ? decode(*value->tensor) : make_tensor({}, Number::single, {0});
    const Dims dims = call.constant(0).integers();
    return make_tensor(dims, one.number, std::vector<double>(budget_.spend(dims), one.scalar()));
  }

  static Tensor list_of(const Dims& values) {
    return make_tensor({std::ssize(values)}, Number::integer, {values.begin(), values.end()});
  }

  static Tensor shape_of(const Call& call) {
    const Dims& dims = call.dims(0);
    const std::int64_t rank = std::ssize(dims);
    const auto place = [&](std::int64_t axis) {
      return std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const std::int64_t start = place(call.node.integer("start", 0)), end = place(call.node.integer("end", rank));
    return list_of({dims.begin() + start, dims.begin() + std::max(start, end)});
  }

  static std::int64_t size_of(const GraphValue& value) {
    const Tensor* tensor = std::get_if<Tensor>(&value);
    return tensor ? std::ssize(tensor->values()) : 0;
  }

  void hold(std::string_view name, GraphValue value) {
    held_values_ += size_of(value);
    if (held_values_ > max_held_values) refuse("the graph needs more than ", max_held_values, " constants at a time");
    values_[name] = std::move(value);
  }

  /// Decodes an initializer at its first use, and drops any tensor at its last.
  GraphValue take(std::string_view name) {
    if (!values_.contains(name)) {
      if (!graph_.initializers.contains(name)) refuse("no earlier node or initializer gives its input ", cite(name));
      try {
        hold(name, decode(graph_.initializers.at(name)));
      } catch (const InputError& error) {
        refuse("initializer ", cite(name), ": ", error.what());
      }
    }
    GraphValue value = values_.at(name);
    if (--uses_[name] == 0) {
      held_values_ -= size_of(value);
      values_.erase(name);
    }
    return value;
  }

  Tensor decode(std::string_view encoded) {
    return decode_tensor(
        encoded, [this](std::string_view location) { return external_file(location); }, budget_);
  }

  std::string_view external_file(std::string_view location) {
    const std::filesystem::path path = std::filesystem::path(location).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == ".." || location.find('\0') != std::string_view::npos) {
      refuse("the data file ", cite(location), " must lie in or below the model's folder");
    }
    const auto [file, is_new] = external_files_.try_emplace(path.string());
    if (is_new) {
      file->second = read_beside_(file->first);
      external_bytes_ += file->second.size();
      if (external_bytes_ > max_model_bytes) refuse("the data files exceed the limit of ", max_model_bytes, " bytes");
      budget_.earn(file->second.size());
    }
    return file->second;
  }

  OnnxGraph graph_;
  Image image_;
  Budget budget_;
  Builder builder_;
  const FileReader& read_beside_;
  std::map<std::string_view, GraphValue> values_;
  std::map<std::string_view, int> uses_;
  std::int64_t held_values_ = 0;
  std::map<std::string, std::string> external_files_;
  std::size_t external_bytes_ = 0;
};

}  // namespace

Network read_onnx(std::string_view bytes, const FileReader& read_beside, std::vector<std::string>& warnings) {
  return Interpreter(bytes, read_beside).run(warnings);
}

}  // namespace millrace::bnn::detail
