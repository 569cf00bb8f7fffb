#include "hansa/program/plain/parameters.h"

#include <set>

#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"
#include "hansa/program/plain/statistics.h"

namespace hansa::program {
namespace {

using Tensors = std::vector<Tensor>;
using Positions = std::set<size_t>;

Setting::Array as_items(const Positions& positions, const Setting& train) {
  Setting::Array items;
  for (const size_t position : positions)
    items.emplace_back("train.statistics", train.origin(), static_cast<int64_t>(position));
  return items;
}

Positions read_positions(const Setting& list, size_t count) {
  Positions positions;
  for (const Setting& item : list.items())
    positions.insert(item.integer(0, static_cast<int64_t>(count) - 1));
  return positions;
}

Symbols in_dtypes(std::vector<Symbol> leaves, const Type& type) {
  const std::vector<Type> wanted = type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    if (leaves[index].dtype() != wanted[index].dtype())
      leaves[index] = cast(leaves[index], wanted[index].dtype());
  }
  return Symbols::from_leaves(leaves, type);
}

}  // namespace

std::vector<std::string> parameter_names(size_t count) {
  std::vector<std::string> names;
  for (size_t position = 0; position < count; ++position)
    names.push_back(fmt::format("{:0{}}", position, std::to_string(count - 1).size()));
  return names;
}

Parameters::Parameters(const Tensors& first, const Setting& train) {
  for (const Tensor& tensor : first) {
    if (!is_real(tensor.dtype()) && tensor.dtype() != DType::kBool)
      throw ValueError("parameter {} is a {}, which has no mean", specs_.size(), tensor.spec());
    specs_.push_back(tensor.spec());
  }
  const Positions frozen = read_positions(train.get("frozen", Setting::Array()), first.size());
  const Positions listed = read_positions(
      train.get("statistics", as_items(likely_statistics(first), train)), first.size());
  for (size_t position = 0; position < first.size(); ++position) {
    const bool is_statistic = listed.contains(position) || !is_floating(specs_[position].dtype);
    (frozen.contains(position) ? frozen_
     : is_statistic            ? statistics_
                               : weights_)
        .push_back(position);
  }
  if (weights_.empty())
    throw ValueError("there is nothing to train: every parameter is frozen, or is a statistic");

  for (const std::vector<size_t>* part : {&weights_, &statistics_, &frozen_})
    order_.insert(order_.end(), part->begin(), part->end());
  std::vector<Type> trainable;
  std::vector<Type> others;
  for (const size_t position : order_) {
    const TensorSpec& spec = specs_[position];
    const bool is_half = is_floating(spec.dtype) && size_of(spec.dtype) == 2;
    (trainable.size() < weights_.size() ? trainable : others)
        .push_back(Type::tensor(is_half ? DType::kFloat32 : spec.dtype, spec.shape));
  }
  weights_type_ = Type::structure(
      {{"trainable", Type::tuple(trainable)}, {"non_trainable", Type::tuple(others)}});
}

learning::Model Parameters::model() const {
  learning::Model model{.weights = weights_type_,
                        .initial_weights = [type = weights_type_](const GraphBuilder& graph) {
                          return leafwise::zeros(graph, type);
                        }};
  const std::vector<std::string> names = parameter_names(specs_.size());
  for (const size_t position : order_) model.weight_names.push_back(names[position]);
  return model;
}

Type Parameters::list_type() const {
  std::vector<Type> types;
  types.reserve(specs_.size());
  for (const TensorSpec& spec : specs_) types.push_back(Type::tensor(spec.dtype, spec.shape));
  return Type::tuple(types);
}

Computation Parameters::to_weights() const {
  return local_computation(list_type(), [&](const Symbols& list) {
    std::vector<Symbol> leaves;
    leaves.reserve(order_.size());
    for (const size_t position : order_) leaves.push_back(list[position]);
    return in_dtypes(leaves, weights_type_);
  });
}

Computation Parameters::to_list() const {
  return local_computation(weights_type_, [&](const Symbols& weights) {
    const std::vector<Symbol> kept = weights.leaves();
    std::vector<Symbol> leaves = kept;
    for (size_t index = 0; index < kept.size(); ++index) leaves[order_[index]] = kept[index];
    return in_dtypes(leaves, list_type());
  });
}

}  // namespace hansa::program
