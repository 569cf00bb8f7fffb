// Each op that has a gradient has a second one, and both agree with finite differences.
#include <set>

#include "hansa/graph/outline.h"
#include "hansa/ops/builtin.h"
#include "tests/autodiff/support.h"

namespace hansa::test {
namespace {

using Ints = std::vector<int64_t>;

class SecondOrder : public ::testing::Test {
 protected:
  Tensor x(const Shape& shape) { return random_tensor(random_, shape, 0.2, 0.8, DType::kFloat64); }
  Tensor any(const Shape& shape) { return random_tensor(random_, shape, -1, 1, DType::kFloat64); }
  Tensor single(const Shape& shape) { return random_tensor(random_, shape); }
  static Tensor list(const std::vector<int32_t>& values) { return Tensor::vector(values); }
  static Tensor number(int32_t value) { return Tensor::scalar(value); }

  /// What is not floating-point becomes a constant. The op's last output counts if `output` is -1.
  void check(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attrs = {},
             int output = 0) {
    std::vector<Tensor> fed;
    std::ranges::copy_if(inputs, std::back_inserter(fed),
                         [](const Tensor& input) { return is_floating(input.dtype()); });
    const auto build = [&](Inputs in) {
      const GraphBuilder& graph = in[0].graph();
      std::vector<Symbol> all;
      all.reserve(inputs.size());
      auto next = in.begin();
      for (const Tensor& input : inputs)
        all.push_back(is_floating(input.dtype()) ? *next++ : graph.constant(input));
      const std::vector<Symbol> outputs = outputs_of(graph, graph.add(op, all, attrs));
      return output < 0 ? outputs.back() : outputs[output];
    };
    check(op, build, fed);
  }

  /// It covers the ops of the first derivative too, which the second one passes through.
  void check(const std::string& name, const BuildOne& build, const std::vector<Tensor>& inputs) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(expect_two_orders(build, inputs));
    const auto first = [&](Inputs in) { return std::vector{derived(build)(in)}; };
    const Subgraph subgraph = build_subgraph(first, inputs);
    for (const Node& node : subgraph.graph.nodes()) covered_.insert(node.op);
  }

  void check_elementwise();
  void check_layout();
  void check_indexing();
  void check_layers();
  void check_lists();

  Random random_{3};
  std::set<std::string> covered_;
};

/// Any op whose few inputs are all of one dtype is tried on matrices of one shape.
void SecondOrder::check_elementwise() {
  const std::set<std::string> others = {"Acosh",         "AvgPool",        "BiasAdd",
                                        "BroadcastArgs", "Conv2D",         "DepthwiseConv2dNative",
                                        "DiagPart",      "MaxPool",        "Where",
                                        "Cast",          "CheckNumerics",  "EnsureShape",
                                        "LowerBound",    "UpperBound",     "Unpack",
                                        "StopGradient",  "HansaNormalize", "HansaRotate"};
  for (const std::string& name : builtin_ops().names()) {
    const OpDef& op = builtin_ops().at(name);
    const std::vector<Arg>& args = op.signature.inputs;
    const auto is_plain = [](const Arg& arg) { return arg.type_attr == "T" && !arg.is_list(); };
    if (!op.gradient || args.size() > 2 || !std::ranges::all_of(args, is_plain) ||
        others.contains(name))
      continue;
    std::vector<Tensor> inputs = {x({2, 2}), x({2, 2})};
    inputs.resize(args.size());
    // Its gradient holds for labels that sum to one.
    if (name != "SoftmaxCrossEntropyWithLogits") check(name, inputs);
  }
  for (const char* name : {"Elu", "Selu", "Softsign", "LeakyRelu", "Relu", "Relu6", "Abs"})
    check(name, {any({6})});
  check("Acosh", {random_tensor(random_, {3}, 2, 3, DType::kFloat64)});
  check("CheckNumerics", {x({2})}, {{"message", ""}});
  check("AddN", {x({2}), x({2})});
  check("ClipByValue", {any({6}), Tensor::scalar(-0.3), Tensor::scalar(0.4)});
  check("Cast", {x({2})}, {{"DstT", DType::kFloat64}});
  const Tensor mask = Tensor::of<bool>({2}, {true, false});
  for (const char* name : {"Select", "SelectV2"}) check(name, {mask, x({2}), x({2})});
}

void SecondOrder::check_layout() {
  for (const char* name : {"Sum", "Mean", "Prod", "Max", "Min", "Cumsum", "Cumprod", "ExpandDims"})
    check(name, {x({2, 3}), number(1)});
  for (const char* name : {"Reshape", "Transpose", "Tile"})
    check(name, {x({2, 1}), name[1] == 'r' ? list({1, 0}) : list({1, 2})});
  check("BroadcastTo", {x({2}), list({3, 2})});
  check("Fill", {list({2}), x({})});
  check("EnsureShape", {x({2})}, {{"shape", Shape{2}}});
  check("PlaceholderWithDefault", {x({2})}, {{"shape", Shape{2}}});
  check("IdentityN", {x({2}), x({3})});
  check("Pack", {x({2}), x({2})});
  check("Unpack", {x({2, 2})}, {{"num", 2}});
  check("ConcatV2", {x({2}), x({3}), number(0)});
  check("Split", {number(0), x({4})}, {{"num_split", 2}});
  check("SplitV", {x({4}), list({1, 3}), number(0)}, {{"num_split", 2}}, -1);
  check("Slice", {x({4}), list({1}), list({2})});
  check("StridedSlice", {x({2, 5}), list({1, 4}), list({2, 0}), list({1, -2})},
        {{"shrink_axis_mask", 1}});
  check("ReverseV2", {x({3}), list({0})});
  check("Roll", {x({3}), number(1), number(0)});
  const Tensor pads = ints({1, 2}, {1, 2});
  check("Pad", {x({3}), pads});
  check("PadV2", {x({3}), pads, x({})});
  check("MirrorPad", {x({3}), pads}, {{"mode", "REFLECT"}});
  check("DiagPart", {x({2, 2})});
  check("MatrixBandPart", {x({3, 3}), number(1), number(0)});
  const auto padded = [&](const char* op, const Shape& shape, std::vector<Tensor> settings) {
    settings.push_back(Tensor::scalar(0.0));
    const auto build = [&](Inputs in) {
      std::vector<Symbol> all = in;
      for (const Tensor& setting : settings) all.push_back(in[0].graph().constant(setting));
      return in[0].graph().apply(op, all);
    };
    check(op, build, {x(shape)});
  };
  padded("MatrixDiagV3", {2}, {number(0), number(-1), number(-1)});
  padded("MatrixDiagPartV3", {2, 2}, {number(0)});
  check("MatrixSetDiagV3", {x({2, 2}), x({2}), number(0)});
}

void SecondOrder::check_indexing() {
  const Tensor places = list({2, 0, 2});
  const Tensor cells = ints({2, 1}, {2, 0});
  check("Gather", {x({3, 2}), places});
  check("GatherV2", {x({2, 3}), places, number(1)});
  check("GatherNd", {x({3, 2}), cells});
  check("ScatterNd", {cells, x({2}), list({3})});
  check("TopKV2", {x({2, 4}), number(2)});
  for (const std::string how : {"Add", "Sub", "Update", "Max", "Min"})
    check("TensorScatter" + how, {x({3}), cells, x({2})});
  for (const std::string how : {"Sum", "Prod", "Max", "Min", "Mean"}) {
    check("Segment" + how, {x({3}), list({0, 0, 1})});
    if (how != "Mean") check("UnsortedSegment" + how, {x({3}), list({1, 0, 1}), number(2)});
  }
  check("DynamicPartition", {x({3}), list({0, 1, 0})}, {{"num_partitions", 2}});
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"})
    check(name, {list({0, 2}), list({1}), x({2}), x({1})});
  const Tensor entries = Tensor::of<int64_t>({2, 2}, {0, 1, 1, 0});
  const Tensor sizes = Tensor::of<int64_t>({2}, {2, 2});
  check("SparseToDense", {entries, sizes, x({2}), x({})});
  check("SparseReduceSum", {entries, x({2}), sizes, list({0})});
  check("SparseTensorDenseMatMul", {entries, x({2}), sizes, x({2, 2})});
}

void SecondOrder::check_layers() {
  for (const Tensor& mask :
       {Tensor::of<bool>({1, 1, 1, 3}, {true, false, true}), any({1, 2, 2, 3})}) {
    check("HansaAttention",
          {any({1, 2, 2, 2}), any({1, 3, 1, 2}), any({1, 3, 1, 2}), mask,
           Tensor::vector<int64_t>({1, 2})},
          {{"rate", 0.25F}});
  }
  check("HansaRotate", {any({2, 2, 1, 2}), any({1, 2, 2}), any({1, 2, 2})});
  check("HansaGru", {any({3, 2, 6}), any({2, 2}), any({2, 6}), any({6})}, {{"reset_first", true}});
  check("HansaNormalize", {any({2, 3}), any({3}), any({3})});
  check("HansaGroupNormalize", {any({2, 1, 2, 4}), any({4}), any({4})}, {{"groups", 2}});
  check("BatchMatMulV3", {x({2, 1, 2}), x({2, 2})}, {{"Tout", DType::kFloat64}});
  check("Einsum", {x({2, 3}), x({3, 2})}, {{"equation", "ij,jk->ki"}});
  check("BiasAdd", {x({2, 3}), x({3})});
  check("BiasAdd", {x({1, 2, 1, 3}), x({2})}, {{"data_format", "NCHW"}});
  for (const int output : {0, 1}) {
    check("SparseSoftmaxCrossEntropyWithLogits", {any({2, 3}), list({2, 0})}, {}, output);
    const auto loss = [&](Inputs in) {
      const GraphBuilder& graph = in[0].graph();
      const Symbol labels = graph.apply("Softmax", {in[1]});
      return graph.output(graph.add("SoftmaxCrossEntropyWithLogits", {in[0], labels}), output);
    };
    check("SoftmaxCrossEntropyWithLogits", loss, {any({2, 3}), any({2, 3})});
  }
  for (const char* padding : {"SAME", "VALID"}) {
    Attrs window = {{"strides", Ints{1, 2, 2, 1}}, {"padding", padding}};
    for (const char* name : {"Conv2D", "DepthwiseConv2dNative"})
      check(name, {any({1, 4, 5, 2}), any({2, 3, 2, 2})}, window);
    window["ksize"] = Ints{1, 3, 3, 1};
    for (const char* name : {"MaxPool", "AvgPool"}) check(name, {any({1, 5, 6, 2})}, window);
  }
  const auto pooled = [](Inputs in) {
    return in[0].graph().apply(
        "MaxPool", in,
        {{"strides", Ints{1, 1, 1, 1}}, {"ksize", Ints{1, 2, 2, 1}}, {"padding", "SAME"}});
  };
  check("the third derivative of MaxPool", derived(pooled), {any({1, 3, 3, 1})});
  for (const std::string version : {"", "V2", "V3"}) {
    const auto normalized = [&](Inputs in) {
      const Symbol moments = in[0].graph().constant(floats({2}, {0.5F, 2}));
      return in[0].graph().apply("FusedBatchNorm" + version,
                                 {in[0], in[1], in[2], moments, moments},
                                 {{"is_training", !version.empty()},
                                  {"epsilon", 0.5F},
                                  {"data_format", version == "V2" ? "NCHW" : "NHWC"}});
    };
    check("FusedBatchNorm" + version, normalized, {single({2, 2, 1, 2}), single({2}), single({2})});
  }
  for (const int output : {1, 6}) {
    check("BlockLSTMV2",
          {Tensor::scalar(int64_t{3}), single({4, 2, 1}), single({2, 2}), single({2, 2}),
           single({3, 8}), single({2}), single({2}), single({2}), single({8})},
          {}, output);
  }
}

void SecondOrder::check_lists() {
  const Attrs items = {{"element_dtype", DType::kFloat64}};
  const auto build = [&](Inputs in) {
    const GraphBuilder& graph = in[0].graph();
    const auto apply = [&](const std::string& op, Inputs inputs) {
      return graph.apply("TensorList" + op, inputs, items);
    };
    const Symbol shape = graph.constant(list({2}));
    const Symbol places = graph.constant(list({2, 0, 2}));
    const Symbol one = integer(in[0], 1);
    Symbol all = apply("FromTensor", {in[0], shape});
    all = apply("PushBack", {all, square(apply("GetItem", {all, one, shape}))});
    all =
        apply("ScatterIntoExistingList", {apply("SetItem", {all, one, in[1]}), exp(in[0]), places});
    const BuiltNode& pop = graph.add("TensorListPopBack", {all, shape}, items);
    all = graph.apply("TensorListResize", {graph.output(pop), integer(one, 5)});
    const Symbol packed = graph.apply("OptionalFromValue", {graph.output(pop, 1), in[1]});
    const Symbol unpacked = graph.apply("OptionalGetValue", {packed},
                                        {{"output_types", std::vector(2, DType::kFloat64)},
                                         {"output_shapes", std::vector(2, Shape{2})}});
    return unpacked *
           concat({apply("Stack", {all, shape}), apply("Gather", {all, places, shape}),
                   apply("Stack", {apply("Scatter", {in[0], places, shape}), shape}),
                   apply("Stack",
                         {apply("ScatterV2", {in[0], places, shape, integer(one, 4)}), shape})});
  };
  check("lists", build, {x({3, 2}), x({2})});
}

TEST_F(SecondOrder, OfEveryOpThatHasAGradient) {
  check_elementwise();
  check_layout();
  check_indexing();
  check_layers();
  check_lists();
  // Their rules give nothing, and so add no node.
  covered_.insert({"BroadcastArgs", "HistogramFixedWidth", "InTopKV2", "LowerBound", "OneHot",
                   "Range", "StopGradient", "UpperBound", "Where"});
  // In loops_test.cc and state_test.cc.
  covered_.insert({"Case", "If", "PartitionedCall", "ReadVariableOp", "ReduceDataset",
                   "ResourceGather", "StatefulPartitionedCall", "StatelessCase", "StatelessIf",
                   "StatelessWhile", "While"});
  // They share the rule of FusedBatchNormGradV2.
  covered_.insert({"FusedBatchNormGrad", "FusedBatchNormGradV3"});
  for (const std::string& name : builtin_ops().names()) {
    const bool has_gradient = builtin_ops().at(name).gradient != nullptr;
    EXPECT_TRUE(!has_gradient || covered_.contains(name)) << name << " needs a case here";
    const bool is_backward = name.ends_with("Grad") || name.find("Backprop") != std::string::npos;
    EXPECT_TRUE(has_gradient || !is_backward) << name << " needs a gradient";
  }
}

}  // namespace
}  // namespace hansa::test
