#include "hansa/learning/sequences.h"

#include "hansa/local/graph_program.h"

namespace hansa::learning {
namespace {

Symbols transform(std::string_view op, const Symbols& sequence, const std::vector<Tensor>& settings,
                  const Type& element) {
  const GraphBuilder& graph = sequence.symbol().graph();
  std::vector<Symbol> inputs = {sequence.symbol()};
  for (const Tensor& setting : settings) inputs.push_back(graph.constant(setting));
  const std::vector<Type> leaves = element.leaves();
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const size_t leaf : graph_component_order(element)) {
    const TensorSpec spec = carrier_spec(leaves[leaf]);
    dtypes.push_back(spec.dtype);
    shapes.push_back(spec.shape);
  }
  return Symbols::sequence(
      graph.apply(op, inputs, {{"output_types", dtypes}, {"output_shapes", shapes}}), element);
}

}  // namespace

Symbols repeated(const Symbols& sequence, int64_t times) {
  if (times == 1) return sequence;
  return transform("RepeatDataset", sequence, {Tensor::scalar(times)}, sequence.type().element());
}

Symbols first_of(const Symbols& sequence, int64_t count) {
  return transform("TakeDataset", sequence, {Tensor::scalar(count)}, sequence.type().element());
}

Symbols every_other(const Symbols& sequence, int64_t parity) {
  return transform("ShardDataset", sequence, {Tensor::scalar<int64_t>(2), Tensor::scalar(parity)},
                   sequence.type().element());
}

Symbols batched(const Symbols& examples, int64_t size, const Type& batch) {
  return transform("BatchDatasetV2", examples, {Tensor::scalar(size), Tensor::scalar(false)},
                   batch);
}

Type example_type(const Type& batch) {
  if (batch.is_struct()) {
    std::vector<Field> fields = batch.fields();
    for (Field& field : fields) field.type = example_type(field.type);
    return Type::structure(std::move(fields), batch.tag());
  }
  if (batch.shape().rank() < 1)
    throw ValueError("each tensor of a batch needs an axis for the examples, but one is {}", batch);
  return Type::tensor(batch.dtype(), batch.shape().slice(1));
}

}  // namespace hansa::learning
