// The steps of federated analytics that no op of TensorFlow's does well.
#include <numeric>
#include <unordered_map>

#include "hansa/base/random.h"
#include "hansa/ops/lazy_dataset.h"
#include "hansa/ops/string_table.h"

namespace hansa::internal {
namespace {

/// The first `most` scalars of a dataset of single tensors, as a vector. It reads no further.
Kernel prepare_collect(const OpCall& call) {
  const DType dtype = call.attr<DType>("T");
  const auto most = static_cast<size_t>(call.attr<int64_t>("most"));
  return {[=](const KernelContext& c) {
    const NextElement next =
        start_pass(to_dataset(c.input(0)), derive_key(c.invocation->random_key, c.node_key));
    std::vector<Tensor> parts;
    size_t size = 0;
    for (std::vector<Tensor> element; size < most && next(element);) {
      if (element.size() != 1 || element[0].dtype() != dtype)
        throw ExecutionError("each element of the dataset must be one tensor of {}", dtype);
      size = std::min(most, size + element[0].size());
      check_tensor_size(dtype, {static_cast<int64_t>(size)});
      parts.push_back(std::move(element[0]));
    }
    c.output() = Tensor(dtype, {static_cast<int64_t>(size)});
    size_t filled = 0;
    for (const Tensor& part : parts) {
      const size_t count = std::min(part.size(), size - filled);
      copy_elements(part, 0, c.output(), filled, count);
      filled += count;
    }
  }};
}

/// At most `most_bytes`, and no part of a UTF-8 character.
std::string_view shortened(std::string_view text, size_t most_bytes) {
  if (text.size() <= most_bytes) return text;
  size_t end = most_bytes;
  while (end > 0 && most_bytes - end < 3 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end);
}

/// The `most` commonest strings, once shortened. Of two as common, the earlier comes first.
Kernel prepare_top_strings(const OpCall& call) {
  const auto most = static_cast<size_t>(call.attr<int64_t>("most"));
  const auto most_bytes = static_cast<size_t>(call.attr<int64_t>("max_bytes"));
  return {[=](const KernelContext& c) {
    using Tally = std::pair<std::string_view, int64_t>;
    std::vector<Tally> tallies;
    std::unordered_map<std::string_view, size_t> places;
    for (const std::string& whole : c.input(0).values<std::string>()) {
      const auto [place, is_new] = places.try_emplace(shortened(whole, most_bytes), tallies.size());
      if (is_new) tallies.emplace_back(place->first, 0);
      ++tallies[place->second].second;
    }
    std::ranges::stable_sort(tallies, std::greater(), &Tally::second);
    tallies.resize(std::min(most, tallies.size()));
    c.output(0) = Tensor(DType::kString, {std::ssize(tallies)});
    c.output(1) = Tensor(DType::kInt64, {std::ssize(tallies)});
    for (size_t i = 0; i < tallies.size(); ++i)
      std::tie(c.out<std::string>(0)[i], c.out<int64_t>(1)[i]) = tallies[i];
  }};
}

StringTable table_of(const OpCall& call) {
  return {call.attr<int64_t>("repetitions"), call.attr<int64_t>("part_cells"),
          call.attr<int64_t>("max_bytes"), static_cast<uint64_t>(call.attr<int64_t>("seed"))};
}

void infer_encode(const OpCall& call) {
  if (!call.shape_of_rank(0, 1).merge(call.shape(1))) {
    throw ValueError("expected a count for each string, got the shapes {} and {}", call.shape(0),
                     call.shape(1));
  }
  call.outputs[0].shape = table_of(call).keys_shape();
  call.outputs[1].shape = call.outputs[0].shape.slice(0, 1);
}

Kernel prepare_encode(const OpCall& call) {
  return {[table = table_of(call)](const KernelContext& c) {
    const std::span<int64_t> keys = c.output(0).mutable_values<int64_t>();
    const std::span<int64_t> counts = c.output(1).mutable_values<int64_t>();
    std::ranges::fill(keys, 0);
    std::ranges::fill(counts, 0);
    for (size_t i = 0; i < c.input(0).size(); ++i)
      table.insert({c.in<std::string>(0)[i], 1, c.in<int64_t>(1)[i]}, keys, counts);
  }};
}

void check_table(const StringTable& table, const Shape& keys, const Shape& counts) {
  const Shape shape = table.keys_shape();
  if (shape.merge(keys) && shape.slice(0, 1).merge(counts)) return;
  throw ValueError("expected keys of shape {} and a count for each row, got {} and {}", shape, keys,
                   counts);
}

void infer_vectors(const OpCall& call) {
  for (TensorInfo& output : call.outputs) output.shape = {kUnknown};
}

void infer_decode(const OpCall& call) {
  check_table(table_of(call), call.shape(0), call.shape(1));
  infer_vectors(call);
  call.outputs[3].shape = {};
}

Kernel prepare_decode(const OpCall& call) {
  return {[table = table_of(call), whole = call.attr<bool>("whole")](const KernelContext& c) {
    check_table(table, c.input(0).shape(), c.input(1).shape());
    std::vector<int64_t> keys = c.input(0).to_vector<int64_t>();
    std::vector<int64_t> counts = c.input(1).to_vector<int64_t>();
    const std::vector<StringTable::Entry> entries = table.decode(keys, counts);
    if (whole && table.insertions(keys) != 0)
      throw ExecutionError(
          "there are more different strings than can be decoded; raise the capacity");
    c.output(0) = Tensor(DType::kString, {std::ssize(entries)});
    c.output(1) = Tensor(DType::kInt64, {std::ssize(entries)});
    c.output(2) = Tensor(DType::kInt64, {std::ssize(entries)});
    c.output(3) = Tensor::scalar(table.insertions(keys));
    for (size_t i = 0; i < entries.size(); ++i) {
      c.out<std::string>(0)[i] = entries[i].text;
      c.out<int64_t>(1)[i] = entries[i].insertions;
      c.out<int64_t>(2)[i] = entries[i].count;
    }
  }};
}

}  // namespace

// A limit of -1 is none.
void register_sketch_ops(OpRegistry& ops) {
  ops.add("HansaCollect(dataset: variant) -> (values: T)", {.defaults = {{"most", -1}},
                                                            .kind = OpKind::kProduce,
                                                            .stateful = true,
                                                            .infer = infer_vectors,
                                                            .prepare = prepare_collect});
  ops.add("HansaTopStrings(input: string) -> (strings: string, counts: int64)",
          {.defaults = {{"most", -1}, {"max_bytes", -1}},
           .kind = OpKind::kProduce,
           .infer = infer_vectors,
           .prepare = prepare_top_strings});
  ops.add("HansaIbltEncode(strings: string, counts: int64) -> (keys: int64, cell_counts: int64)",
          {.infer = infer_encode, .prepare = prepare_encode});
  ops.add(
      "HansaIbltDecode(keys: int64, cell_counts: int64) -> "
      "(strings: string, insertions: int64, counts: int64, not_decoded: int64)",
      {.defaults = {{"whole", false}},
       .kind = OpKind::kProduce,
       .infer = infer_decode,
       .prepare = prepare_decode});
}

}  // namespace hansa::internal
