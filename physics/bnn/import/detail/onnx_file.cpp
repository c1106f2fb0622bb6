#include "physics/bnn/import/detail/onnx_file.hpp"

#include "physics/bnn/import/detail/protobuf.hpp"

// Field numbers are those of onnx.proto. Nothing here recurses: subgraphs are skipped, so depth costs no stack.
namespace millrace::bnn::detail {
namespace {

constexpr std::size_t max_node_entries = 64;  // inputs, outputs, attributes, or numbers in an attribute
constexpr std::size_t max_named_tensors = 5 * max_onnx_nodes;

void require_room(std::size_t size, std::size_t limit, const char* what) {
  if (size >= limit) refuse("too many ", what, "; the limit is ", limit);
}

template <class T>
void append(std::vector<T>& list, T value, std::size_t limit, const char* what) {
  require_room(list.size(), limit, what);
  list.push_back(std::move(value));
}

std::string_view last_bytes(std::string_view message, unsigned number) {
  std::string_view found;
  for_each_field(message, [&](ProtoField& field) {
    if (field.number() == number) found = field.bytes();
  });
  return found;
}

void parse_attribute(std::string_view message, OnnxNode& node) {
  std::string_view name;
  OnnxAttribute value;
  const auto add = [](auto& list) {
    return [&list](auto x) {
      require_room(list.size(), max_node_entries, "numbers in an attribute");
      list.push_back(x);
    };
  };
  for_each_field(message, [&](ProtoField& field) {
    if (field.number() == 1) name = field.bytes();
    if (field.number() == 2) value.real = field.single();
    if (field.number() == 3) value.integer = field.integer();
    if (field.number() == 4) value.text = field.bytes();
    if (field.number() == 5) value.tensor = field.bytes();
    if (field.number() == 7) field.each_single(add(value.reals));
    if (field.number() == 8) field.each_integer(add(value.integers));
    if (field.number() == 20) {
      // Writers that follow proto3 leave out a value of zero.
      const std::int64_t type = field.integer();
      if (type == 1) value.real = value.real.value_or(0);
      if (type == 2) value.integer = value.integer.value_or(0);
    }
  });
  require_room(node.attributes.size(), max_node_entries, "attributes");
  if (!node.attributes.emplace(name, std::move(value)).second) refuse("attribute ", cite(name), " stands twice");
}

OnnxNode parse_node(std::string_view message, std::size_t index) {
  OnnxNode node;
  node.index = index;
  try {
    for_each_field(message, [&](ProtoField& field) {
      if (field.number() == 1) append(node.inputs, field.bytes(), max_node_entries, "inputs");
      if (field.number() == 2) append(node.outputs, field.bytes(), max_node_entries, "outputs");
      if (field.number() == 3) node.name = field.bytes();
      if (field.number() == 4) node.op = field.bytes();
      if (field.number() == 5) parse_attribute(field.bytes(), node);
      if (field.number() == 7) node.domain = field.bytes();
    });
  } catch (const InputError& error) {
    refuse(node.label(), ": ", error.what());
  }
  return node;
}

OnnxPort parse_port(std::string_view message) {
  OnnxPort port;
  port.name = last_bytes(message, 1);
  const std::string_view tensor_type = last_bytes(last_bytes(message, 2), 1);
  for_each_field(tensor_type, [&](ProtoField& field) {
    if (field.number() == 1) port.element_type = field.integer();
  });
  for_each_field(last_bytes(tensor_type, 2), [&](ProtoField& dimension) {
    if (dimension.number() != 1) return;
    append<std::int64_t>(port.dims, -1, max_rank, "axes");
    for_each_field(dimension.bytes(), [&](ProtoField& field) {
      if (field.number() == 1) port.dims.back() = field.integer();
    });
  });
  return port;
}

void parse_graph(std::string_view message, OnnxGraph& graph) {
  for_each_field(message, [&](ProtoField& field) {
    if (field.number() == 1)
      append(graph.nodes, parse_node(field.bytes(), graph.nodes.size()), max_onnx_nodes, "nodes");
    if (field.number() == 5) {
      require_room(graph.initializers.size(), max_named_tensors, "initializers");
      const std::string_view tensor = field.bytes(), name = last_bytes(tensor, 8);
      if (!graph.initializers.emplace(name, tensor).second) refuse("initializer ", cite(name), " stands twice");
    }
    if (field.number() == 11) append(graph.inputs, parse_port(field.bytes()), max_named_tensors, "inputs");
    if (field.number() == 12) append(graph.outputs, parse_port(field.bytes()), max_named_tensors, "outputs");
    if (field.number() == 15) refuse("sparse initializers are not supported");
  });
}

template <class T>
T required(const std::optional<T>& value, std::string_view key) {
  if (!value) refuse("attribute ", cite(key), " has the wrong type");
  return *value;
}

}  // namespace

OnnxGraph parse_onnx(std::string_view bytes) {
  OnnxGraph graph;
  for_each_field(bytes, [&](ProtoField& field) {
    if (field.number() == 7) parse_graph(field.bytes(), graph);
    if (field.number() != 8) return;
    const std::string_view opset = field.bytes(), domain = last_bytes(opset, 1);
    for_each_field(opset, [&](ProtoField& entry) {
      if (entry.number() == 2 && (domain.empty() || domain == "ai.onnx")) graph.opset = entry.integer();
    });
  });
  if (graph.nodes.empty()) refuse("the file holds no ONNX graph with nodes; it may be truncated");
  if (graph.opset == 0) refuse("the file names no ONNX opset; it may be truncated");
  return graph;
}

std::string OnnxNode::label() const {
  const std::string kind = cite(op), bare = kind.substr(1, kind.rfind('"') - 1);
  if (!name.empty()) return concat("node ", cite(name), " (", bare, ")");
  return concat("node ", index, " (", bare, outputs.empty() ? "" : ", output " + cite(outputs[0]), ")");
}

const OnnxAttribute* OnnxNode::find(std::string_view key) const {
  const auto found = attributes.find(key);
  if (found == attributes.end()) return nullptr;
  found->second.read = true;
  return &found->second;
}

double OnnxNode::real(std::string_view key, double fallback) const {
  const OnnxAttribute* value = find(key);
  return value ? required(value->real, key) : fallback;
}

std::int64_t OnnxNode::integer(std::string_view key, std::int64_t fallback) const {
  const OnnxAttribute* value = find(key);
  return value ? required(value->integer, key) : fallback;
}

std::string_view OnnxNode::text(std::string_view key, std::string_view fallback) const {
  const OnnxAttribute* value = find(key);
  return value ? required(value->text, key) : fallback;
}

Dims OnnxNode::integers(std::string_view key, const Dims& fallback) const {
  const OnnxAttribute* value = find(key);
  if (!value) return fallback;
  if (value->real || value->integer || value->text || value->tensor || !value->reals.empty()) {
    refuse("attribute ", cite(key), " has the wrong type");
  }
  return value->integers;
}

void OnnxNode::require(std::string_view key, std::int64_t only) const {
  const std::int64_t value = integer(key, only);
  if (value != only) refuse("attribute ", cite(key), " = ", value, " is not supported, only ", only);
}

void OnnxNode::refuse_unread_attributes() const {
  for (const auto& [key, value] : attributes) {
    if (!value.read) refuse("attribute ", cite(key), " is not supported");
  }
}

}  // namespace millrace::bnn::detail
