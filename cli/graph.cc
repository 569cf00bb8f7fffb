#include "cli/printers/describe.h"
#include "cli/proto_file.h"
#include "hansa/base/file.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/graph_format.h"
#include "hansa/graph/function_graph.h"
#include "hansa/graph/graph_spec.h"
#include "hansa/graph/prune.h"
#include "hansa/local/inspect.h"
#include "hansa/ops/builtin.h"
#include "hansa/program/outputs.h"
#include "hansa/types/type_parser.h"

namespace hansa::cli {
namespace {

using Names = std::vector<std::string>;

struct Arguments {
  std::string file;
  std::string out;
  Names keep;
  Names parts;
  Names allowed;
  Names disallowed;
  std::string function;
  std::string library;
  Names shapes;
  Names signatures;

  Encoding out_encoding() const { return out.empty() ? Encoding::kText : encoding_of(out); }
};

/// The notes are comments, so that they and the text after them make one text proto.
void deliver(const Arguments& arguments, const std::string& bytes, const std::string& notes = "") {
  if (!arguments.out.empty()) {
    std::vector<std::filesystem::path> inputs = {arguments.file, arguments.library};
    inputs.insert(inputs.end(), arguments.parts.begin(), arguments.parts.end());
    program::check_output(arguments.out, inputs);
    write_whole_file(arguments.out, bytes);
  }
  print(arguments.out.empty() ? notes + bytes : notes);
}

std::string notes_on(std::string_view label, const NameMap& names) {
  std::string text;
  for (const auto& [from, to] : names) text += fmt::format("# {} {:?}: {:?}\n", label, from, to);
  return text;
}

OpRegistry known_ops(const Arguments& arguments) {
  OpRegistry ops = builtin_ops();
  for (const std::string& signature : arguments.signatures) ops.add(signature);
  return ops;
}

Expr read_graph_computation(std::string_view bytes, const ReadOptions& options) {
  Expr computation = deserialize_computation(bytes, options);
  if (computation.kind() == Expr::Kind::kCompiled) return computation;
  throw TypeError("expected a GraphDef or a TensorFlow computation, got a federated one of type {}",
                  computation.type());
}

void prune(const Arguments& arguments) {
  const ProtoFile file(arguments.file);
  if (file.kind() == MessageKind::kComputation) {
    const Expr pruned = prune_tensorflow_proto(file.read(read_graph_computation));
    if (!arguments.keep.empty()) {
      throw ValueError("a computation keeps what its bindings need; leave out --keep");
    }
    return deliver(arguments, serialize_computation(pruned, arguments.out_encoding()));
  }
  const Graph graph = file.read(deserialize_graph);
  if (arguments.keep.empty()) throw ValueError("name what the graph must keep, with --keep");
  deliver(arguments, serialize_graph(prune_graph(graph, arguments.keep), arguments.out_encoding()));
}

GraphSpec read_spec(const std::string& path) {
  const ProtoFile file(path);
  if (file.kind() != MessageKind::kComputation) return {file.read(deserialize_graph)};
  const Subgraph whole = graph_program_of(file.read(read_graph_computation))->subgraph();
  GraphSpec spec{whole.graph, whole.init_op};
  for (const Endpoint& input : whole.inputs) spec.in_names.push_back(to_string(input));
  for (const Endpoint& output : whole.outputs) spec.out_names.push_back(to_string(output));
  return spec;
}

void compose(const Arguments& arguments) {
  std::vector<GraphSpec> specs;
  for (const std::string& word : arguments.parts) {
    const std::string key = word.substr(0, word.find('=') + 1);
    if (key != "in=" && key != "out=" && key != "init=") {
      specs.push_back(read_spec(word));
      continue;
    }
    if (specs.empty()) throw CLI::ValidationError("expected a file before '" + word + "'");
    const std::string value = word.substr(key.size());
    const Names names = value.empty() ? Names() : CLI::detail::split(value, ',');
    if (key == "in=") specs.back().in_names = names;
    if (key == "out=") specs.back().out_names = names;
    if (key == "init=") specs.back().init_op = value;
  }
  const ComposedGraph composed = compose_graph_specs(specs, known_ops(arguments));
  deliver(arguments, serialize_graph(composed.graph, arguments.out_encoding()),
          fmt::format("# init: {:?}\n{}{}", composed.init_op, notes_on("in", composed.in_name_map),
                      notes_on("out", composed.out_name_map)));
}

std::vector<Graph> read_graphs(const ProtoFile& file) {
  const MessageKind kind = file.kind();
  if (kind == MessageKind::kFunction)
    return {Graph({}, Library({file.read(deserialize_function)}))};
  if (kind != MessageKind::kComputation) return {file.read(deserialize_graph)};
  std::vector<Graph> graphs;
  for (const Expr& local : local_computations_in(file.read(deserialize_computation))) {
    graphs.push_back(graph_program_of(local)->graph());
  }
  return graphs;
}

void check(const Arguments& arguments) {
  const std::vector<Graph> graphs = read_graphs(ProtoFile(arguments.file));
  const OpNames allowed(arguments.allowed.begin(), arguments.allowed.end());
  const OpNames disallowed(arguments.disallowed.begin(), arguments.disallowed.end());
  OpNames faults;
  for (const Graph& graph : graphs) {
    try {
      allowed.empty() ? check_no_disallowed_ops(graph, disallowed)
                      : check_allowed_ops(graph, allowed);
    } catch (const DisallowedOpInTensorFlowComputationError& error) {
      faults.insert(error.ops().begin(), error.ops().end());
    }
  }
  if (!faults.empty()) throw DisallowedOpInTensorFlowComputationError(faults);
  print(fmt::format("ok: {} graph{}\n", graphs.size(), graphs.size() == 1 ? "" : "s"));
}

std::optional<Shape> parse_shape(const std::string& text) {
  if (text == "none") return std::nullopt;
  if (text == "[]") return Shape();
  try {
    if (text.starts_with('[') && text.ends_with(']')) return parse_type("bool" + text).shape();
  } catch (const ValueError&) {
    // The parser's message would speak of a type.
  }
  throw CLI::ValidationError("--shape", "expected a shape such as [?,7], or none, got " + text);
}

void from_function(const Arguments& arguments) {
  FunctionUse use;
  if (!arguments.shapes.empty()) use.input_shapes.emplace();
  for (const std::string& text : arguments.shapes) use.input_shapes->push_back(parse_shape(text));
  const ProtoFile file(arguments.file);
  if (!arguments.function.empty()) {
    use.library = file.read(deserialize_graph).library();
  } else if (file.kind() == MessageKind::kGraph) {
    throw ValueError("{}: it is a GraphDef; name one of its functions with --function",
                     arguments.file);
  } else if (!arguments.library.empty()) {
    use.library = ProtoFile(arguments.library).read(deserialize_graph).library();
  }
  const Function function = arguments.function.empty() ? file.read(deserialize_function)
                                                       : use.library.at(arguments.function);
  const FunctionGraphDef result = function_def_to_graph_def(function, known_ops(arguments), use);
  deliver(arguments, serialize_graph(result.graph, arguments.out_encoding()),
          notes_on("name", result.names));
}

/// An option that may be repeated, with one value each time.
CLI::Option* add_list(CLI::App& command, const std::string& name, Names& values,
                      const std::string& form, const std::string& description) {
  return command.add_option(name, values, description)->type_name(form)->allow_extra_args(false);
}

}  // namespace

void add_graph(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* graph = app.add_subcommand("graph", "Work on TensorFlow graphs, binary or text");
  graph->require_subcommand(1);
  const auto add_tool = [&](const char* name, void (*tool)(const Arguments&), const char* purpose,
                            const char* file) {
    CLI::App* command = graph->add_subcommand(name, purpose);
    command->callback([arguments, tool] { tool(*arguments); });
    if (file != nullptr) add_file_option(*command, arguments->file, file);
    if (tool == check) return command;
    command->add_option("--out", arguments->out, "Where to write (default: print it as text)")
        ->type_name("FILE.pb|FILE.pbtxt")
        ->check(check_not_empty);
    if (tool == prune) return command;
    add_list(*command, "--op", arguments->signatures, "SIGNATURE",
             "An op of your own, such as 'Foo(x: T) -> (a: T, b: N*int32)'; may be repeated");
    return command;
  };

  CLI::App* command = add_tool("prune", prune, "Drop the nodes and functions that nothing needs",
                               "A GraphDef or a TensorFlow computation");
  add_list(*command, "--keep", arguments->keep, "NAME,...", "A GraphDef's nodes or tensors to keep")
      ->delimiter(',');

  command = add_tool("compose", compose, "Join graphs end to end; the last runs first", nullptr);
  command
      ->add_option("parts", arguments->parts,
                   "Each a TensorFlow computation, or a GraphDef and its names")
      ->type_name("FILE [in=NAME,...] [out=NAME,...] [init=NAME]")
      ->required();

  command = add_tool("check", check, "Check that graphs are well formed, and which ops they use",
                     "A GraphDef, a FunctionDef or any computation");
  CLI::Option* allow =
      add_list(*command, "--allow", arguments->allowed, "OP,...", "Refuse all other ops")
          ->delimiter(',');
  add_list(*command, "--disallow", arguments->disallowed, "OP,...", "Refuse these ops")
      ->delimiter(',')
      ->excludes(allow);

  command = add_tool("from-function", from_function, "Turn a function into a graph",
                     "A FunctionDef, or a GraphDef with --function");
  CLI::Option* function =
      command->add_option("--function", arguments->function, "A function of the GraphDef's library")
          ->type_name("NAME");
  command
      ->add_option("--library", arguments->library, "A GraphDef with the functions that it calls")
      ->type_name("FILE")
      ->excludes(function);
  add_list(*command, "--shape", arguments->shapes, "SHAPE",
           "Once for each argument, in order: a shape such as [?,7], or none");
}

}  // namespace hansa::cli
