// Runs graphs for the comparison with TensorFlow, until its input ends.
//
// A request or a reply is a count of parts, then each part's size and bytes. A request starts with
// its name, and a reply with "ok", "error", or "declined" if the XLA engine leaves a job to the
// host. A job is a `GraphDef`, the names of its inputs, those of its outputs, its init op, and a
// `TensorProto` for each input. The program's two arguments are a PJRT plugin and a device.
#include <iostream>
#include <numeric>
#include <sstream>

#include "hansa/autodiff/gradients.h"
#include "hansa/backends/xla/graph.h"
#include "hansa/backends/xla/xla_engine.h"
#include "hansa/compiler/compile.h"
#include "hansa/engine/engine.h"
#include "hansa/formats/graph_format.h"
#include "hansa/learning/algorithms.h"
#include "hansa/learning/sequential.h"
#include "hansa/ops/builtin.h"
#include "hansa/ops/families.h"
#include "hansa/ops/math.h"

namespace hansa {
namespace {

using Parts = std::vector<std::string>;

uint64_t read_size() {
  uint64_t size = 0;
  std::cin.read(reinterpret_cast<char*>(&size), sizeof size);
  return size;
}

Parts read_parts() {
  Parts parts(read_size());
  for (std::string& part : parts) {
    part.resize(read_size());
    std::cin.read(part.data(), std::ssize(part));
  }
  return parts;
}

void write_size(uint64_t size) {
  std::cout.write(reinterpret_cast<const char*>(&size), sizeof size);
}

void write_parts(const std::string& status, Parts parts) {
  parts.insert(parts.begin(), status);
  write_size(parts.size());
  for (const std::string& part : parts) {
    write_size(part.size());
    std::cout << part;
  }
  std::cout.flush();
}

std::vector<Endpoint> read_names(const std::string& text) {
  std::vector<Endpoint> endpoints;
  std::istringstream words(text);
  for (std::string word; words >> word;) endpoints.push_back(Endpoint::parse(word));
  return endpoints;
}

std::string write_names(const std::vector<Endpoint>& endpoints) {
  std::string text;
  for (const Endpoint& endpoint : endpoints) text += to_string(endpoint) + ' ';
  return text;
}

/// A request whose parts are its name, a number, a mode and a job.
struct Job {
  explicit Job(const Parts& request)
      : number(std::stoull(request.at(1))),
        subgraph{.graph = deserialize_graph(request.at(3)),
                 .inputs = read_names(request.at(4)),
                 .outputs = read_names(request.at(5)),
                 .init_op = request.at(6)} {
    const auto asks = [&](const char* word) { return request[2].find(word) != std::string::npos; };
    optimize = asks("optimize");
    for (const std::string& part : std::span(request).subspan(7))
      arguments.push_back(deserialize_tensor(part));
    for (const Tensor& tensor : std::span(arguments).first(subgraph.inputs.size())) {
      Shape shape = asks("shapes") ? tensor.shape() : Shape::unknown_rank();
      if (asks("open_batch") && shape.rank() > 0) shape = shape.with_dim(0, kUnknown);
      subgraph.input_specs.push_back({tensor.dtype(), shape});
    }
  }

  /// The random key. For `run_together`, the number of clients, whose arguments come in turn.
  uint64_t number;
  bool optimize = false;
  Subgraph subgraph;
  std::vector<Tensor> arguments;
};

/// A `FunctionDef` for each op that TensorFlow has too, whose one node holds the defaults.
Parts list_ops() {
  Parts reply;
  for (const std::string& name : builtin_ops().names()) {
    if (name.starts_with("Hansa")) continue;
    const OpDef& op = builtin_ops().at(name);
    reply.push_back(serialize_function(
        {.signature = op.signature,
         .nodes = {{.name = "defaults", .op = name, .attrs = op.signature.defaults}},
         .attrs = {{"gradient", op.gradient != nullptr}}}));
  }
  return reply;
}

/// Each family's name, followed by its ops.
Parts list_families() {
  Parts reply;
  for (const internal::OpFamily& family : internal::op_families()) {
    OpRegistry ops;
    family.add_to(ops);
    reply.push_back(fmt::format("{} {}", family.name, join(ops.names(), " ")));
  }
  return reply;
}

Parts list_lowered_ops() {
  Parts names = builtin_ops().names();
  std::erase_if(
      names, [](const std::string& name) { return !xla::runs_on_device(builtin_ops().at(name)); });
  return names;
}

Parts run(Job job) {
  std::vector<Tensor> results;
  Invocation invocation{.random_key = job.number};
  native_engine({.optimize = job.optimize})
      ->load(job.subgraph)
      ->call(job.arguments, results, invocation);
  Parts reply;
  for (const Tensor& result : results) reply.push_back(serialize_tensor(result));
  return reply;
}

/// An argument that is the same for all clients is shared. The results come client by client.
Parts run_together(const Job& job, const EngineOptions& options) {
  std::vector<compiler::Column> columns(job.subgraph.inputs.size());
  for (size_t index = 0; index < job.arguments.size(); ++index)
    columns[index % columns.size()].push_back(job.arguments[index]);
  for (compiler::Column& column : columns) {
    if (std::ranges::all_of(column, [&](const Tensor& x) { return identical(x, column[0]); }))
      column.resize(1);
  }
  std::vector<uint64_t> keys(job.number);
  std::iota(keys.begin(), keys.end(), 0);
  const auto results = xla::run_together(options, job.subgraph, keys, columns);
  if (!results) throw xla::Unlowerable("a check failed on the device");
  Parts reply;
  for (size_t client = 0; client < keys.size(); ++client) {
    for (const compiler::Column& column : *results)
      reply.push_back(serialize_tensor(compiler::member(column, client)));
  }
  return reply;
}

/// Builds the job's nodes anew, as a user would, and then the gradients.
Parts differentiate(const Job& job) {
  const GraphBuilder graph(builtin_ops());
  std::vector<Symbol> sources;
  for (size_t index = 0; index < job.arguments.size(); ++index)
    sources.push_back(
        graph.placeholder(job.subgraph.input_specs[index], job.subgraph.inputs[index].node));
  for (const Node& node : job.subgraph.graph.nodes()) {
    if (node.op == "Placeholder") continue;
    std::vector<Symbol> inputs;
    inputs.reserve(node.inputs.size());
    for (const Endpoint& input : node.inputs) inputs.push_back(graph.tensor(to_string(input)));
    graph.add(node.op, inputs, node.attrs, {.name = node.name});
  }
  const Symbol loss = square(graph.tensor(to_string(job.subgraph.outputs.at(0))));
  std::vector<Endpoint> outputs;
  for (const Symbol& gradient : gradients(loss, sources)) outputs.push_back(gradient.endpoint());
  return {serialize_graph(graph.build()), write_names(outputs)};
}

/// A job for each graph of a round: the client's step and both optimizers among them.
Parts export_fed_avg() {
  using namespace learning;
  constexpr int64_t kBatch = 5;
  const Model model = sequential_classifier(
      {8, 8, 1},
      {conv2d({.filters = 4, .padding = Padding::kSame, .activation = Activation::kRelu}),
       max_pool2d(), flatten(), dense(6, Activation::kTanh), dense(3)});
  const LearningProcess process = build_weighted_fed_avg(model, sgd(0.1, 0.9), adam());
  const compiler::StagedProgram staged = compiler::compile(process.next.expr());
  Parts reply;
  for (const GraphProgramPtr& program : staged.programs) {
    const Subgraph subgraph = program->subgraph();
    reply.insert(reply.end(), {serialize_graph(subgraph.graph), write_names(subgraph.inputs),
                               write_names(subgraph.outputs), subgraph.init_op});
    for (TensorSpec spec : subgraph.input_specs) {
      if (!spec.shape.is_static()) spec.shape = spec.shape.with_dim(0, kBatch);
      reply.push_back(serialize_tensor(Tensor::zeros(spec.dtype, spec.shape)));
    }
  }
  return reply;
}

Parts answer(const Parts& request, const EngineOptions& options) {
  if (request[0] == "ops") return list_ops();
  if (request[0] == "families") return list_families();
  if (request[0] == "lowered_ops") return list_lowered_ops();
  if (request[0] == "run") return run(Job(request));
  if (request[0] == "run_together") return run_together(Job(request), options);
  if (request[0] == "gradient") return differentiate(Job(request));
  if (request[0] == "fed_avg") return export_fed_avg();
  throw ValueError("there is no request named '{}'", request[0]);
}

}  // namespace
}  // namespace hansa

// Any exception but Hansa's own is a fault, and ends the program.
int main(int count, char** words) {
  using namespace hansa;
  const EngineOptions options{.device = count > 2 ? words[2] : "",
                              .xla = {.plugin = count > 1 ? words[1] : "", .group_size = 16}};
  for (Parts request = read_parts(); !request.empty(); request = read_parts()) {
    try {
      write_parts("ok", answer(request, options));
    } catch (const xla::Unlowerable& error) {
      write_parts("declined", {error.what()});
    } catch (const Error& error) {
      write_parts("error", {error.what()});
    }
  }
}
