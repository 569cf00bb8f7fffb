// `Switch` and `Merge`, which become branches and loops.
#include "tests/engine/support.h"

namespace hansa::test {
namespace {

constexpr DType kInt = DType::kInt32;

/// Writes graphs of int32 as TensorFlow 1 does.
class Switches : public ::testing::Test {
 protected:
  Endpoint add(const std::string& op, std::vector<Endpoint> inputs, Attrs attrs = {{"T", kInt}},
               Texts after = {}) {
    nodes.push_back({fmt::format("n{}", nodes.size()), op, std::move(inputs), std::move(after), "",
                     std::move(attrs)});
    return {nodes.back().name};
  }
  Endpoint number(int32_t value, Texts after = {}) {
    return add("Const", {}, {{"dtype", kInt}, {"value", Tensor::scalar(value)}}, std::move(after));
  }
  Endpoint side(const Endpoint& data, const Endpoint& predicate, int taken) {
    return {add("Switch", {data, predicate}).node, taken};
  }
  Endpoint enter(const Endpoint& data, const char* frame, bool is_constant) {
    return add("Enter", {data}, {{"frame_name", frame}, {"is_constant", is_constant}});
  }
  /// `while (value < limit) value = step(value)`
  Endpoint loop(const char* frame, const Endpoint& start, const Endpoint& limit,
                const std::function<Endpoint(const Endpoint&)>& step) {
    const Endpoint merge = add("Merge", {enter(start, frame, false)});
    const size_t position = nodes.size() - 1;
    const Endpoint go = add("LoopCond", {add("Less", {merge, enter(limit, frame, true)})});
    const Endpoint next = add("NextIteration", {step(add("Identity", {side(merge, go, 1)}))});
    nodes[position].inputs.push_back(next);
    return add("Exit", {side(merge, go, 0)});
  }
  std::string run(const std::vector<Endpoint>& outputs, int32_t argument) {
    const Subgraph subgraph{Graph(nodes), {x}, {{kInt, {}}}, outputs};
    std::string text = join(call(*load(subgraph), 0, {Tensor::scalar(argument)}), " ");
    EXPECT_EQ(join(call(*load(subgraph, false), 0, {Tensor::scalar(argument)}), " "), text);
    return text;
  }

  std::vector<Node> nodes;
  Endpoint x = add("Placeholder", {}, {{"dtype", kInt}});
  Endpoint positive = add("Greater", {x, number(0)});
};

TEST_F(Switches, RunOnlyTheBranchThatIsTaken) {
  const Endpoint divisor = side(x, positive, 1);
  const Endpoint pivot = add("Identity", {side(x, positive, 0)});
  const Endpoint quotient = add("FloorDiv", {number(12), divisor});
  const Endpoint merge = add("Merge", {number(-1, {pivot.node}), quotient});
  EXPECT_EQ(run({merge, {merge.node, 1}}, 4), "3 1");
  EXPECT_EQ(run({merge, {merge.node, 1}}, 0), "-1 0");
  EXPECT_EQ(run({quotient}, 6), "2");
  EXPECT_THAT(message_of<ExecutionError>([&] { run({quotient}, 0); }), HasSubstr("not taken"));
}

TEST_F(Switches, NestLoopsAndConditionals) {
  // While below 100: doubles the value until it is at least 10 more than it was.
  const Endpoint grown = loop("outer", side(x, positive, 1), number(100), [&](const Endpoint& v) {
    return loop("inner", v, add("AddV2", {v, number(10, {v.node})}), [&](const Endpoint& w) {
      return add("AddV2", {w, w});
    });
  });
  const Endpoint merge = add("Merge", {side(x, positive, 0), grown});
  EXPECT_EQ(run({merge}, 3), "192");
  EXPECT_EQ(run({merge}, 500), "500");
  EXPECT_EQ(run({merge}, 0), "0");
}

TEST_F(Switches, RefuseMalformedLoops) {
  const auto refusal = [&](const Endpoint& output) {
    return message_of([&] { run({output}, 1); });
  };
  EXPECT_THAT(refusal(add("Exit", {x})), HasSubstr("outside any loop"));
  EXPECT_THAT(refusal(add("Exit", {enter(x, "a", false)})), HasSubstr("no LoopCond"));
  EXPECT_THAT(refusal(add("AddV2", {x, enter(x, "b", true)})), HasSubstr("different loops"));
  EXPECT_THAT(refusal(add("Switch", {x})), HasSubstr("cannot have 1 inputs"));
  EXPECT_THAT(refusal(add("Mystery", {side(x, positive, 1)})),
              HasSubstr("lacks these ops: Mystery"));
}

}  // namespace
}  // namespace hansa::test
