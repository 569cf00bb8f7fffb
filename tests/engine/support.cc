#include "tests/engine/support.h"

#include "hansa/engine/engine.h"
#include "hansa/graph/function_graph.h"
#include "hansa/ops/builtin.h"
#include "hansa/tensor/dataset.h"

namespace hansa::test {

const OpRegistry& test_ops() {
  static const OpRegistry registry = [] {
    OpRegistry ops = builtin_ops();
    ops.add("Lacking(x: T) -> (y: T)");
    ops.add("Wanting(x: T) -> (y: T)");
    ops.add("Address(x: T) -> (address: int64)",
            {.stateful = true,
             .infer = [](const OpCall& call) { call.outputs[0].shape = {}; },
             .prepare = [](const OpCall&) -> Kernel {
               return {[](const KernelContext& c) {
                 *c.out<int64_t>() = reinterpret_cast<intptr_t>(c.input(0).raw());
               }};
             }});
    return ops;
  }();
  return registry;
}

FunctionRef define(const GraphBuilder& graph, const std::string& name,
                   const std::vector<DType>& parameters, const BuildMany& body,
                   const Texts& control_outputs) {
  const GraphBuilder inner(graph.ops());
  const Library library = graph.build().library();
  for (const Function& function : library.functions()) inner.add_function(function);
  FunctionOutline outline{.name = name, .control_outputs = control_outputs};
  Symbols arguments;
  for (const DType dtype : parameters) {
    arguments.push_back(inner.placeholder({dtype, Shape::unknown_rank()}, "arg"));
    outline.inputs.push_back(arguments.back().endpoint());
  }
  for (const Symbol& output : body(arguments)) outline.outputs.push_back(output.endpoint());
  return {graph.add_function(graph_to_function_def(inner.build(), outline, graph.ops()))};
}

Symbols outputs_of(const GraphBuilder& graph, const BuiltNode& node) {
  Symbols outputs(node.outputs.size());
  for (int index = 0; index < std::ssize(outputs); ++index)
    outputs[index] = graph.output(node, index);
  return outputs;
}

Symbol int32(const GraphBuilder& graph, int32_t value) {
  return graph.constant(Tensor::scalar(value));
}
Symbol int64(const GraphBuilder& graph, int64_t value) {
  return graph.constant(Tensor::scalar(value));
}

Symbol variable(const std::string& name, const Symbol& initial) {
  const GraphBuilder& graph = initial.graph();
  Symbol handle =
      graph.apply("VarHandleOp", {},
                  {{"dtype", initial.dtype()}, {"shape", initial.shape()}, {"shared_name", name}});
  graph.add_initializer(write("AssignVariableOp", handle, initial));
  return handle;
}

std::string write(std::string_view op, const Symbol& handle, const Symbol& value,
                  const Texts& after) {
  return handle.graph().add(op, {handle, value}, {}, {.control_inputs = after}).def.name;
}

Symbol read(const Symbol& handle, const Texts& after, DType dtype) {
  const GraphBuilder& graph = handle.graph();
  return graph.output(
      graph.add("ReadVariableOp", {handle}, {{"dtype", dtype}}, {.control_inputs = after}));
}

Subgraph subgraph_of(const GraphBuilder& graph, const Symbols& outputs) {
  Subgraph subgraph{.init_op = graph.add_init_op()};
  subgraph.graph = graph.build();
  for (const Symbol& output : outputs) subgraph.outputs.push_back(output.endpoint());
  return subgraph;
}

CallablePtr load(const Subgraph& subgraph, bool optimize) {
  return native_engine({.optimize = optimize, .ops = &test_ops()})->load(subgraph);
}

std::vector<Tensor> call(const Callable& callable, uint64_t random_key,
                         std::vector<Tensor> arguments) {
  std::vector<Tensor> tensors;
  Invocation invocation{random_key};
  callable.call(arguments, tensors, invocation);
  return tensors;
}

std::string text_of(const Tensor& tensor) {
  if (tensor.dtype() != DType::kVariant) return to_string(tensor);
  Texts elements;
  for (const std::vector<Tensor>& element : read_all(*to_dataset(tensor)))
    elements.push_back(join(element, "&"));
  return join(elements, " ");
}

Texts results(const GraphBuilder& graph, const Symbols& outputs) {
  const auto texts = [](const CallablePtr& callable) {
    Texts list;
    for (const Tensor& tensor : call(*callable)) list.push_back(text_of(tensor));
    return list;
  };
  const Subgraph subgraph = subgraph_of(graph, outputs);
  const CallablePtr optimized = load(subgraph);
  Texts first = texts(optimized);
  EXPECT_EQ(texts(optimized), first) << "the second call differs";
  EXPECT_EQ(texts(load(subgraph, false)), first) << "with the passes off";
  return first;
}

Texts results(const Symbols& outputs) { return results(outputs[0].graph(), outputs); }

std::string failure(const Symbols& outputs) {
  const Subgraph subgraph = subgraph_of(outputs[0].graph(), outputs);
  const auto message = [&](bool optimize) {
    return message_of<ExecutionError>([&] {
      for (const Tensor& tensor : call(*load(subgraph, optimize))) text_of(tensor);
    });
  };
  EXPECT_EQ(message(true), message(false));
  return message(true);
}

}  // namespace hansa::test
