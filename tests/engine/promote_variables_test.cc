// Variables that the optimiser turns into values.
#include "hansa/backends/cpu/fusions.h"
#include "hansa/ops/builtin.h"
#include "tests/engine/support.h"
#include "tests/support/lowered.h"

namespace hansa::test {
namespace {

std::string optimized_ops(const GraphBuilder& graph, const Symbols& outputs) {
  engine::Program program = test::lowered(subgraph_of(graph, outputs), test_ops());
  engine::optimize(program);
  Texts names;
  for (const engine::Instruction& instruction : program.code) {
    if (!instruction.is("VarHandleOp")) names.push_back(instruction.op->name());
  }
  return join(names, " ");
}

TEST(Promotion, AnInitializerThatIsOverwrittenDoesNotRun) {
  const GraphBuilder graph(test_ops());
  const Symbol handle = variable("w", random_uniform(shape_constant(graph, {2})) * 2);
  const std::string overwritten =
      write("AssignVariableOp", handle, graph.constant(floats({2}, {1, 2})));
  const Symbols outputs = {read(handle, {overwritten}, DType::kFloat32)};
  EXPECT_EQ(results(outputs), Texts{"[1,2]"});
  EXPECT_EQ(optimized_ops(graph, outputs), "AssignVariableOp");
  EXPECT_EQ(optimized_ops(graph, {read(handle, {}, DType::kFloat32)}),
            "RandomUniform Mul AssignVariableOp");
}

/// Each run makes its own, so no init op can set it.
Symbol anonymous_variable(const Symbol& initial) {
  const GraphBuilder& graph = initial.graph();
  const Attrs attrs = {{"dtype", initial.dtype()},
                       {"shape", initial.shape()},
                       {"shared_name", "cd2c89b7-88b7-44c8-ad83-06c2a9158347"}};
  const Symbol handle = graph.apply("VarHandleOp", {}, attrs);
  const Texts assigned = {write("AssignVariableOp", handle, initial)};
  return graph.output(graph.add("Identity", {handle}, {}, {.control_inputs = assigned}));
}

TEST(Promotion, AnAnonymousVariableThatNothingElseSeesGoesAway) {
  const GraphBuilder graph(test_ops());
  const Symbol handle = anonymous_variable(int32(graph, 2));
  const Symbols outputs = {read(handle, {write("AssignAddVariableOp", handle, int32(graph, 3))})};
  EXPECT_EQ(results(outputs), Texts{"5"});
  engine::Program program = test::lowered(subgraph_of(graph, outputs), test_ops());
  engine::optimize(program);
  EXPECT_EQ(to_string(program).find("Var"), std::string::npos) << to_string(program);
}

/// Random reads and writes of handles, among them ones that only a kernel or a function can do.
Symbols random_accesses(const Symbols& handles, const FunctionRef& doubler, Random& random) {
  const GraphBuilder& graph = handles[0].graph();
  Symbols seen = {int32(graph, 1)};
  Texts after;
  for (int count = 0; count < 12; ++count) {
    const Symbol& handle = handles[random.below(handles.size())];
    const Symbol value = seen[random.below(seen.size())] + count;
    const uint64_t kind = random.below(6);
    if (kind < 3) {
      after = {
          write(std::array{"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}[kind],
                handle, value, after)};
    } else if (kind == 3) {
      const Attrs attrs = {
          {"then_branch", doubler}, {"else_branch", doubler}, {"Tout", std::vector<DType>()}};
      after = {graph.add("If", {value, handle}, attrs, {.control_inputs = after}).def.name};
    } else {
      seen.push_back(read(handle, after));
      after = {seen.back().endpoint().node};
    }
  }
  for (const Symbol& handle : handles) seen.push_back(read(handle, after));
  return seen;
}

TEST(Promotion, KeepsTheMeaningOfRandomProgramsWhoseHandlesMayAlias) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const GraphBuilder graph(test_ops());
    const FunctionRef doubler = define(graph, "doubler", {DType::kResource}, [](Inputs in) {
      write("AssignAddVariableOp", in[0], read(in[0]));
      return Symbols();
    });
    size_t count = 0;
    const FunctionRef inner =
        define(graph, "inner", {DType::kResource, DType::kResource}, [&](Inputs in) {
          in[0].graph().add_function(graph.build().library().at(doubler.name));
          Symbols seen = random_accesses(in, doubler, random);
          count = seen.size();
          return seen;
        });
    const Symbols handles = {
        variable("a", int32(graph, 2)),
        seed % 2 == 0 ? variable("b", int32(graph, 3)) : anonymous_variable(int32(graph, 3))};
    Symbols outputs = random_accesses(handles, doubler, random);
    // One function is called with two variables, and then with one twice.
    for (const Symbol& second : {handles[1], handles[0]}) {
      const Attrs attrs = {{"then_branch", inner},
                           {"else_branch", inner},
                           {"Tout", std::vector(count, DType::kInt32)}};
      const Texts after = {outputs.back().endpoint().node,
                           outputs[outputs.size() - 2].endpoint().node};
      for (const Symbol& output :
           outputs_of(graph, graph.add("If", {outputs[0], handles[0], second}, attrs,
                                       {.control_inputs = after}))) {
        outputs.push_back(output);
      }
    }
    EXPECT_EQ(results(graph, outputs).size(), outputs.size());
  }
}

}  // namespace
}  // namespace hansa::test
