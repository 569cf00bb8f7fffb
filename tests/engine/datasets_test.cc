// Lazy datasets, their reduction, and how they cross a computation's boundary.
#include <limits>
#include <set>

#include "hansa/engine/engine.h"
#include "hansa/tensor/dataset.h"
#include "hansa/types/type_parser.h"
#include "tests/engine/support.h"

namespace hansa::test {
namespace {

constexpr DType kLong = DType::kInt64;
using DTypes = std::vector<DType>;

class Datasets : public ::testing::Test {
 protected:
  Symbol range(int64_t start, int64_t stop, int64_t step = 1, DType dtype = kLong) {
    return graph.apply("RangeDataset",
                       {int64(graph, start), int64(graph, stop), int64(graph, step)},
                       {{"output_types", DTypes{dtype}}});
  }
  Symbol slices(const std::vector<Tensor>& tensors) {
    Symbols inputs;
    for (const Tensor& tensor : tensors) inputs.push_back(graph.constant(tensor));
    return graph.apply("TensorSliceDataset", inputs);
  }
  Symbol counted(std::string_view op, const Symbol& dataset, int64_t count) {
    return graph.apply(op, {dataset, int64(graph, count)});
  }
  Symbol batch(const Symbol& dataset, int64_t size, bool drop = false) {
    return graph.apply("BatchDatasetV2",
                       {dataset, int64(graph, size), graph.constant(Tensor::scalar(drop))});
  }
  /// For a dataset whose element is one int64.
  Symbol map(const Symbol& dataset, const BuildOne& body, DType dtype = kLong) {
    const FunctionRef f =
        define(graph, "map", {kLong}, [&](Inputs in) { return Symbols{body(in)}; });
    return graph.apply("MapDataset", {dataset}, {{"f", f}, {"output_types", DTypes{dtype}}});
  }
  Symbols reduce(const Symbol& dataset, const Symbols& state, const BuildMany& body,
                 const Symbols& captured = {}, DType element = kLong) {
    Symbols inputs = {dataset};
    DTypes carried;
    for (const Symbol& tensor : state) carried.push_back(inputs.emplace_back(tensor).dtype());
    DTypes parameters = carried;
    parameters.push_back(element);
    for (const Symbol& tensor : captured) parameters.push_back(inputs.emplace_back(tensor).dtype());
    return outputs_of(graph, graph.add("ReduceDataset", inputs,
                                       {{"f", define(graph, "step", parameters, body)},
                                        {"Tstate", carried},
                                        {"output_types", carried}}));
  }
  static Symbols add(Inputs in) { return {in[0] + in[1]}; }
  static Symbol noise(Inputs in) { return random_uniform(shape_constant(in[0].graph(), {})); }

  GraphBuilder graph{test_ops()};
};

TEST_F(Datasets, ComeFromRangesAndTensors) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  EXPECT_EQ(
      results({range(0, 5, 2), range(3, 0, -1, DType::kFloat32), range(3, 3),
               range(0, kMost, kMost - 1), slices({ints({2}, {1, 2}), ints({2, 1}, {3, 4})}),
               slices({ints({0, 2}, {})}),
               graph.apply("TensorDataset", {int32(graph, 1), int64(graph, 2)})}),
      (Texts{"0 2 4", "3 2 1", "", fmt::format("0 {}", kMost - 1), "1&[3] 2&[4]", "", "1&2"}));
  EXPECT_THAT(failure({range(0, 1, 0)}), HasSubstr("must not be zero"));
  EXPECT_THAT(failure({slices({ints({2}, {1, 2}), ints({1}, {3})})}),
              HasSubstr("shapes [2] and [1]"));
  EXPECT_THAT(failure({slices({ints({}, {1})})}), HasSubstr("first dimension"));
}

TEST_F(Datasets, Batch) {
  for (const Symbol& five : {range(0, 5), slices({ints({5}, {0, 1, 2, 3, 4})})}) {
    EXPECT_EQ(results({batch(five, 2), batch(five, 2, true), batch(five, 9), batch(five, 9, true)}),
              (Texts{"[0,1] [2,3] [4]", "[0,1] [2,3]", "[0,1,2,3,4]", ""}));
    EXPECT_THAT(failure({batch(five, 0)}), HasSubstr("must be positive"));
  }
  EXPECT_THAT(failure({batch(batch(range(0, 3), 2), 2)}),
              HasSubstr("cannot batch int64[2] with int64[1]"));
}

TEST_F(Datasets, SlicesAndTheirBatchesAreViews) {
  const Tensor data = ints({4}, {1, 2, 3, 4});
  const auto given = call(*load(subgraph_of(graph, {slices({data}), batch(slices({data}), 2)})));
  EXPECT_EQ(read_all(*to_dataset(given[0]))[3][0].data<int32_t>(), data.data<int32_t>() + 3);
  EXPECT_EQ(read_all(*to_dataset(given[1]))[1][0].data<int32_t>(), data.data<int32_t>() + 2);
}

TEST_F(Datasets, TakeRepeatAndConcatenateAreLazy) {
  const Symbol endless = counted("RepeatDataset", range(0, 2), -1);
  const Symbol tuned = graph.apply("OptionsDataset", {counted("PrefetchDataset", range(7, 9), -1)});
  EXPECT_EQ(
      results({counted("TakeDataset", endless, 5), counted("TakeDataset", endless, 0),
               counted("TakeDataset", range(0, 3), -1), counted("RepeatDataset", range(0, 2), 2),
               counted("RepeatDataset", range(0, 2), 0), counted("RepeatDataset", range(0, 0), -1),
               graph.apply("ConcatenateDataset", {range(0, 2), tuned})}),
      (Texts{"0 1 0 1 0", "", "0 1 2", "0 1 0 1", "", "", "0 1 7 8"}));
  const Symbol fragile = map(range(2, -1, -1), [](Inputs in) { return 6 / in[0]; });
  EXPECT_EQ(results({counted("TakeDataset", fragile, 2)}), Texts{"3 6"});
  EXPECT_THAT(failure({fragile}), HasSubstr("integer division of 6 by zero"));
}

TEST_F(Datasets, MapFilterAndScanTakeCapturedValues) {
  const Symbol two = int64(graph, 2);
  const FunctionRef times = define(graph, "times", {kLong, kLong}, [](Inputs in) {
    return Symbols{in[0], in[0] * in[1]};
  });
  const FunctionRef above =
      define(graph, "above", {kLong, kLong}, [](Inputs in) { return Symbols{in[0] > in[1]}; });
  const FunctionRef running = define(graph, "running", {kLong, kLong, kLong}, [](Inputs in) {
    return Symbols{in[0] + in[1], in[0] * in[2]};
  });
  const Symbol scanned =
      graph.apply("ScanDataset", {range(1, 4), int64(graph, 10), two},
                  {{"f", running}, {"Tstate", DTypes{kLong}}, {"output_types", DTypes{kLong}}});
  EXPECT_EQ(results({graph.apply("MapDataset", {range(1, 3), two},
                                 {{"f", times}, {"output_types", DTypes(2, kLong)}}),
                     graph.apply("FilterDataset", {range(0, 5), two}, {{"predicate", above}}),
                     counted("RepeatDataset", scanned, 2)}),
            (Texts{"1&2 2&4", "3 4", "20 22 26 20 22 26"}));
}

TEST_F(Datasets, Reduce) {
  const Symbol numbers = range(1, 5);
  EXPECT_EQ(results({reduce(numbers, {int64(graph, 100)}, add)[0],
                     reduce(numbers, {int64(graph, 0)}, add)[0],
                     reduce(range(0, 0), {int64(graph, 7)}, add)[0]}),
            (Texts{"110", "10", "7"}));
  const Symbols swapped = reduce(range(0, 3), {int64(graph, 1), int64(graph, 2)}, [](Inputs in) {
    return Symbols{in[1], in[0]};
  });
  EXPECT_EQ(results(swapped), (Texts{"2", "1"}));
  EXPECT_THAT(failure(reduce(numbers, {int64(graph, 0)}, [](Inputs in) { return in; })),
              HasSubstr("must return 1 tensors, but returns 2"));
  EXPECT_THAT(failure(reduce(range(0, 1, 1, DType::kInt32), {int64(graph, 0)}, add)),
              HasSubstr("argument 1 must be int64[*], got int32"));
}

TEST_F(Datasets, ReduceUpdatesItsStateInPlace) {
  const Symbol initial = graph.constant(Tensor::zeros(DType::kFloat32, {1000}));
  const Symbols state = reduce(range(0, 10), {initial, int32(graph, 0)}, [](Inputs in) {
    const GraphBuilder& g = in[0].graph();
    const Symbol before = g.apply("Address", {in[0]});
    const Symbol next = in[0] + 1;
    return Symbols{next,
                   in[1] + cast(not_equal(before, g.apply("Address", {next})), DType::kInt32)};
  });
  const auto given = call(*load(subgraph_of(graph, {state[0], state[1], initial})));
  EXPECT_TRUE(identical(given[0], Tensor::full(DType::kFloat32, {1000}, 10)));
  EXPECT_EQ(given[1].item<int32_t>(), 1) << "only the constant is copied";
  EXPECT_TRUE(identical(given[2], Tensor::zeros(DType::kFloat32, {1000})));
}

TEST_F(Datasets, ReduceWithNoStateStillUpdatesVariables) {
  const Symbol v = variable("v", int64(graph, 0));
  reduce(range(1, 5), {},
         [](Inputs in) {
           write("AssignAddVariableOp", in[1], in[0]);
           return Symbols{};
         },
         {v});
  EXPECT_EQ(results({read(v, {"ReduceDataset"}, kLong)}), Texts{"10"});
}

TEST_F(Datasets, ARandomMapDrawsAnewInEachEpoch) {
  const Subgraph subgraph =
      subgraph_of(graph, {counted("RepeatDataset", map(range(0, 3), noise, DType::kFloat32), 2)});
  std::set<float> seen;
  for (const uint64_t key : {1, 2}) {
    const Tensor dataset = call(*load(subgraph), key)[0];
    EXPECT_EQ(text_of(dataset), text_of(call(*load(subgraph, false), key)[0]));
    for (const auto& element : read_all(*to_dataset(dataset)))
      seen.insert(element[0].item<float>());
  }
  EXPECT_EQ(seen.size(), 12);
}

TEST_F(Datasets, APipelinesDepthIsBounded) {
  Symbol dataset = range(0, 1);
  for (int level = 0; level < 600; ++level) dataset = counted("TakeDataset", dataset, 1);
  EXPECT_THAT(message_of<LimitError>([&] { results({dataset}); }), HasSubstr("pipeline is nested"));
}

TEST_F(Datasets, KeepTheirFieldsThroughAnyNumberOfComputations) {
  const Binding binding{Binding::Kind::kSequence, graph.placeholder({DType::kVariant}).endpoint()};
  const CallablePtr identity = native_engine()->load_program(
      GraphProgram({parse_type("(<y=int32,z=int32,x=int32>* -> <y=int32,z=int32,x=int32>*)"),
                    graph.build(), binding, binding}));
  std::vector<Tensor> given = {
      to_tensor(make_dataset({{ints({}, {1}), ints({}, {2}), ints({}, {3})}}))};
  for (int pass = 0; pass < 1000; ++pass) given = call(*identity, 0, given);
  EXPECT_EQ(text_of(given[0]), "1&2&3");
}

TEST_F(Datasets, CrossASerializedBindingAsTheyAre) {
  const Binding::Kind kind = Binding::Kind::kSerializedSequence;
  const Graph wrapped({{.name = "in", .op = "Placeholder", .attrs = {{"dtype", DType::kString}}},
                       {"read", "DatasetFromGraph", {{"in"}}},
                       {.name = "two",
                        .op = "Const",
                        .attrs = {{"dtype", kLong}, {"value", Tensor::scalar<int64_t>(2)}}},
                       {"twice", "RepeatDataset", {{"read"}, {"two"}}},
                       {"written", "DatasetToGraphV2", {{"twice"}}},
                       {.name = "out",
                        .op = "Identity",
                        .inputs = {{"written"}},
                        .attrs = {{"T", DType::kString}}}});
  const GraphProgram program(
      {parse_type("(int32* -> int32*)"), wrapped, Binding{kind, {"in"}}, Binding{kind, {"out"}}});
  for (const bool optimize : {true, false}) {
    const Tensor argument = to_tensor(make_dataset({{ints({}, {1})}, {ints({}, {2})}}));
    EXPECT_EQ(text_of(call(*native_engine({.optimize = optimize})->load_program(program), 0,
                           {argument})[0]),
              "1 2 1 2");
  }
}

TEST_F(Datasets, AreZippedSkippedShardedAndUnbatched) {
  const Symbol shard = graph.apply("ShardDataset", {range(0, 8), int64(graph, 3), int64(graph, 1)});
  const Symbol zipped = graph.apply("ZipDataset", {shard, counted("SkipDataset", range(0, 9), 2)});
  EXPECT_EQ(results({zipped, graph.apply("UnbatchDataset", {batch(zipped, 2)}),
                     graph.apply("DatasetCardinality", {batch(zipped, 2)}),
                     graph.apply("DatasetCardinality", {counted("RepeatDataset", zipped, -1)})}),
            (Texts{"1&2 4&3 7&4", "1&2 4&3 7&4", "2", "-1"}));
}

TEST_F(Datasets, AreCutIntoWindows) {
  const FunctionRef whole = define(graph, "whole", {DType::kVariant}, [](Inputs in) {
    const GraphBuilder& g = in[0].graph();
    return Symbols{g.apply("ParallelBatchDataset",
                           {in[0], int64(g, 9), int64(g, 2), g.constant(Tensor::scalar(false))})};
  });
  const auto windows = [&](int64_t shift, bool drop) {
    const Symbol cut =
        graph.apply("WindowDataset", {range(0, 6), int64(graph, 2), int64(graph, shift),
                                      int64(graph, 2), graph.constant(Tensor::scalar(drop))});
    return graph.apply("FlatMapDataset", {cut}, {{"f", whole}, {"output_types", DTypes{kLong}}});
  };
  EXPECT_EQ(results({windows(2, true), windows(4, false)}), (Texts{"[0,2] [2,4]", "[0,2] [4]"}));
  EXPECT_THAT(failure({windows(0, true)}), HasSubstr("must be positive"));
}

TEST_F(Datasets, ArePaddedIntoBatches) {
  const Symbol rows = map(range(1, 4), [](Inputs in) {
    return in[0].graph().apply("Fill", {reshape(in[0], {1}), in[0]});
  });
  const auto padded = [&](int64_t size) {
    const Symbol shape = graph.constant(Tensor::vector<int64_t>({size}));
    return graph.apply("PaddedBatchDataset", {rows, int64(graph, 2), shape, int64(graph, 9)},
                       {{"N", 1}});
  };
  EXPECT_EQ(results({padded(-1)}), Texts{"[[1,9],[2,2]] [[3,3,3]]"});
  EXPECT_THAT(failure({padded(2)}), HasSubstr("cannot pad int64[3] to int64[2]"));
}

TEST_F(Datasets, AreInterleaved) {
  const FunctionRef f = define(graph, "count", {kLong}, [](Inputs in) {
    const GraphBuilder& g = in[0].graph();
    return Symbols{g.apply("RangeDataset", {in[0], int64(g, 0), int64(g, -1)},
                           {{"output_types", DTypes{kLong}}})};
  });
  EXPECT_EQ(results({graph.apply("FlatMapDataset", {range(0, 4)}, {{"f", f}}),
                     graph.apply("InterleaveDataset",
                                 {range(2, 5), int64(graph, 2), int64(graph, 1)}, {{"f", f}})}),
            (Texts{"1 2 1 3 2 1", "2 3 1 2 1 4 3 2 1"}));
}

TEST_F(Datasets, AreShuffledAnewUnlessCached) {
  const auto epochs = [&](int64_t seed, bool cached) {
    Symbol data = graph.apply(
        "ShuffleDataset", {range(0, 20), int64(graph, 20), int64(graph, seed), int64(graph, 0)});
    if (cached)
      data = graph.apply("CacheDataset", {data, graph.constant(Tensor::scalar<std::string>(""))});
    const Symbol twice = counted("RepeatDataset", batch(data, 20), 2);
    return read_all(*to_dataset(call(*load(subgraph_of(graph, {twice})))[0]));
  };
  for (const int64_t seed : {0, 7}) {
    const auto fresh = epochs(seed, false);
    EXPECT_FALSE(identical(fresh[0][0], fresh[1][0]));
    const std::vector<int64_t> values = fresh[1][0].to_integers();
    EXPECT_EQ(std::set(values.begin(), values.end()).size(), 20);
    const auto cached = epochs(seed, true);
    EXPECT_TRUE(identical(cached[0][0], cached[1][0]));
  }
  const Symbol file = graph.constant(Tensor::scalar<std::string>("kept"));
  EXPECT_THAT(failure({graph.apply("CacheDataset", {range(0, 1), file})}), HasSubstr("in memory"));
}

TEST_F(Datasets, AreReadByIterators) {
  const Attrs longs = {{"output_types", DTypes{kLong}}, {"output_shapes", AttrList{}}};
  const Symbol iterator = graph.apply("AnonymousIteratorV3", {});
  EXPECT_THAT(failure({graph.apply("IteratorGetNext", {iterator}, longs)}),
              HasSubstr("no dataset"));
  const Texts made = {graph.add("MakeIterator", {range(5, 7), iterator}).def.name};
  const auto next = [&](std::string_view op) {
    return graph.output(graph.add(op, {iterator}, longs, {.control_inputs = made}));
  };
  const Symbol first = next("IteratorGetNext");
  const Symbol second = graph.apply("OptionalGetValue", {next("IteratorGetNextAsOptional")}, longs);
  const Symbol end = next("IteratorGetNextAsOptional");
  EXPECT_EQ(results({first, second, graph.apply("OptionalHasValue", {end}),
                     graph.apply("DatasetToSingleElement", {range(3, 4)}, longs)}),
            (Texts{"5", "6", "false", "3"}));
  EXPECT_THAT(failure({first, second, next("IteratorGetNext")}), HasSubstr("end of its sequence"));
  EXPECT_THAT(failure({graph.apply("DatasetToSingleElement", {range(0, 2)}, longs)}),
              HasSubstr("has more"));
}

}  // namespace
}  // namespace hansa::test
