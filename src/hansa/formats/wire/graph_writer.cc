// Each writer starts from the `extra`, and adds what Hansa interprets.
#include <google/protobuf/any.pb.h>

#include "hansa/formats/graph_format.h"
#include "hansa/formats/wire/graph.pb.h"
#include "hansa/formats/wire/graphs.h"
#include "hansa/formats/wire/message.h"

namespace hansa::wire {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

/// That of TensorFlow 2.14, which TFF 0.87 runs on. With none, TensorFlow takes a graph for one of
/// 2016, in which a placeholder's scalar shape meant an unknown one.
constexpr int kProducerVersion = 1575;
/// What TensorFlow gives an op as `seed` if the op has a seed and the graph has none.
constexpr int64_t kDefaultGraphSeed = 87654321;

void start_from(const std::string& extra, Message& out) {
  if (extra.empty() || parse_binary(out, extra)) return;
  throw ValueError("the extra fields of a {} are damaged", out.GetDescriptor()->name());
}

void write(const Attr& attr, AttrValue& out);

void write(const Attrs& attrs, Repeated<AttrEntry>& out) {
  for (const auto& [name, value] : attrs) {
    AttrEntry& entry = *out.Add();
    entry.set_key(name);
    write(value, *entry.mutable_value());
  }
}

void write(const FunctionRef& function, AttrValue::Function& out) {
  out.set_name(function.name);
  write(function.attrs, *out.mutable_attr());
}

void write(const AttrList& list, AttrValue::List& out) {
  for (const std::string& value : list.strings) out.add_s(value);
  for (const int64_t value : list.ints) out.add_i(value);
  for (const float value : list.floats) out.add_f(value);
  for (const bool value : list.bools) out.add_b(value);
  for (const DType value : list.dtypes) out.add_type(static_cast<DataType>(value));
  for (const Shape& value : list.shapes) write_shape(value, *out.add_shape());
  for (const Tensor& value : list.tensors) write_tensor(value, *out.add_tensor());
  for (const FunctionRef& value : list.functions) write(value, *out.add_func());
}

void write(const Attr& attr, AttrValue& out) {
  if (const auto* value = attr.get_if<std::string>()) out.set_s(*value);
  if (const auto* value = attr.get_if<int64_t>()) out.set_i(*value);
  if (const auto* value = attr.get_if<float>()) out.set_f(*value);
  if (const auto* value = attr.get_if<bool>()) out.set_b(*value);
  if (const auto* value = attr.get_if<DType>()) out.set_type(static_cast<DataType>(*value));
  if (const auto* value = attr.get_if<Shape>()) write_shape(*value, *out.mutable_shape());
  if (const auto* value = attr.get_if<Tensor>()) write_tensor(*value, *out.mutable_tensor());
  if (const auto* value = attr.get_if<FunctionRef>()) write(*value, *out.mutable_func());
  if (const auto* value = attr.get_if<AttrList>()) write(*value, *out.mutable_list());
  if (const auto* value = attr.get_if<AttrPlaceholder>()) out.set_placeholder(value->name);
  if (const auto* value = attr.get_if<RawAttr>()) start_from(value->bytes, out);
}

/// TensorFlow leaves out ":0".
std::string input_name(const Endpoint& input) {
  return input.index == 0 && input.output.empty() ? input.node : to_string(input);
}

void write(const std::vector<Node>& nodes, Repeated<NodeDef>& out) {
  for (const Node& node : nodes) {
    NodeDef& def = *out.Add();
    start_from(node.extra, def);
    def.set_name(node.name);
    def.set_op(node.op);
    def.set_device(node.device);
    for (const Endpoint& input : node.inputs) def.add_input(input_name(input));
    for (const std::string& input : node.control_inputs) def.add_input("^" + input);
    with_context([&] { return describe_node(node.name, node.op); },
                 [&] { write(node.attrs, *def.mutable_attr()); });
  }
}

void write(const std::vector<Arg>& args, Repeated<SignatureDef::Argument>& out) {
  for (const Arg& arg : args) {
    SignatureDef::Argument& def = *out.Add();
    start_from(arg.extra, def);
    def.set_name(arg.name);
    def.set_type(static_cast<DataType>(arg.dtype));
    def.set_type_attr(arg.type_attr);
    def.set_number_attr(arg.number_attr);
    def.set_type_list_attr(arg.type_list_attr);
    def.set_is_ref(arg.is_ref);
  }
}

/// What TensorFlow calls the kind of value in the one field that is set, such as "list(int)".
std::string kind_of(const Message& value) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  value.GetReflection()->ListFields(value, &fields);
  const std::string name = fields.empty() ? "i" : fields[0]->name();
  if (name == "list") {
    return fmt::format("list({})", kind_of(value.GetReflection()->GetMessage(value, fields[0])));
  }
  return name == "s"   ? "string"
         : name == "i" ? "int"
         : name == "f" ? "float"
         : name == "b" ? "bool"
                       : name;
}

/// A signature that was made here has no declarations of its attributes, so this adds them.
void declare_attrs(const Function& function, SignatureDef& out) {
  std::map<std::string, SignatureDef::Attribute*> declared;
  for (auto& attribute : *out.mutable_attr()) declared[attribute.name()] = &attribute;
  const auto declare = [&](const std::string& name, const std::string& kind) {
    if (name.empty() || declared.contains(name)) return;
    declared[name] = out.add_attr();
    declared[name]->set_name(name);
    declared[name]->set_type(kind);
  };
  if (function.signature_extra.empty()) {
    for (const auto* args : {&function.signature.inputs, &function.signature.outputs}) {
      for (const Arg& arg : *args) {
        declare(arg.type_attr, "type");
        declare(arg.number_attr, "int");
        declare(arg.type_list_attr, "list(type)");
      }
    }
  }
  for (const auto& [name, value] : function.signature.defaults) {
    AttrValue written;
    write(value, written);
    declare(name, kind_of(written));
    if (declared.contains(name)) *declared[name]->mutable_default_value() = std::move(written);
  }
}

void write(const Function& function, FunctionDef& out) {
  start_from(function.extra, out);
  SignatureDef& head = *out.mutable_signature();
  start_from(function.signature_extra, head);
  head.set_name(function.name());
  head.set_is_stateful(function.is_stateful);
  write(function.signature.inputs, *head.mutable_input_arg());
  write(function.signature.outputs, *head.mutable_output_arg());
  for (const std::string& name : function.control_outputs) head.add_control_output(name);
  declare_attrs(function, head);

  write(function.nodes, *out.mutable_node_def());
  write(function.attrs, *out.mutable_attr());
  const auto set = [](FunctionDef::NameEntry* entry, const auto& key, const auto& value) {
    entry->set_key(key);
    entry->set_value(value);
  };
  for (const auto& [name, value] : function.ret) set(out.add_ret(), name, input_name(value));
  for (const auto& [name, node] : function.control_ret) set(out.add_control_ret(), name, node);
  for (const auto& [index, attrs] : function.arg_attrs) {
    FunctionDef::ArgumentEntry& entry = *out.add_arg_attr();
    entry.set_key(index);
    write(attrs, *entry.mutable_value()->mutable_attr());
  }
}

void write(const Library& library, LibraryDef& out) {
  start_from(library.extra(), out);
  for (const Function& function : library.functions()) write(function, *out.add_function());
  for (const auto& [name, gradient] : library.gradients()) {
    LibraryDef::Gradient& entry = *out.add_gradient();
    entry.set_function_name(name);
    entry.set_gradient_func(gradient);
  }
}

void write(const Graph& graph, GraphDef& out) {
  start_from(graph.extra(), out);
  if (graph.extra().empty()) out.mutable_versions()->set_producer(kProducerVersion);
  write(graph.nodes(), *out.mutable_node());
  const Library& library = graph.library();
  if (!library.functions().empty() || !library.gradients().empty() || !library.extra().empty()) {
    write(library, *out.mutable_library());
  }
}

template <typename M, typename Part>
std::string serialize_as(const Part& part, Encoding encoding) {
  M message;
  write(part, message);
  return serialize(message, encoding);
}

void check_no_graph_seed(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    // Its `seed` is its own, for a replay.
    if (node.op == "HansaAddNoise") continue;
    const auto number = [&](std::string_view name) {
      const auto found = node.attrs.find(name);
      const int64_t* value = found == node.attrs.end() ? nullptr : found->second.get_if<int64_t>();
      return value == nullptr ? 0 : *value;
    };
    const int64_t seed = number("seed");
    if (seed == kDefaultGraphSeed || (seed == 0 && number("seed2") == 0)) continue;
    throw ValueError(
        "{} has the graph-level random seed {}, which a computation cannot keep; give each random "
        "op a seed of its own instead",
        describe_node(node.name, node.op), seed);
  }
}

}  // namespace

void check_no_graph_seed(const Graph& graph) {
  check_no_graph_seed(graph.nodes());
  for (const Function& function : graph.library().functions()) check_no_graph_seed(function.nodes);
}

}  // namespace hansa::wire

namespace hansa {

std::string serialize_graph(const Graph& graph, Encoding encoding) {
  return wire::serialize_as<wire::GraphDef>(graph, encoding);
}

std::string serialize_function(const Function& function, Encoding encoding) {
  return wire::serialize_as<wire::FunctionDef>(function, encoding);
}

std::string serialize_library(const Library& library, Encoding encoding) {
  return wire::serialize_as<wire::LibraryDef>(library, encoding);
}

std::string serialize_attr(const Attr& attr, Encoding encoding) {
  return wire::serialize_as<wire::AttrValue>(attr, encoding);
}

std::string serialize_tensor(const Tensor& tensor, Encoding encoding) {
  wire::TensorProto message;
  wire::write_tensor(tensor, message);
  return wire::serialize(message, encoding);
}

std::string pack_graph_def(const Graph& graph) {
  wire::check_no_graph_seed(graph);
  google::protobuf::Any packed;
  packed.set_type_url(std::string(wire::kGraphUrl));
  packed.set_value(serialize_graph(graph));
  return wire::serialize(packed);
}

}  // namespace hansa
