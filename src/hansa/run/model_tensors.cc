#include "hansa/run/model_tensors.h"

#include <cstring>
#include <map>
#include <ostream>
#include <tuple>

#include "hansa/learning/constants.h"
#include "hansa/learning/first_naming.h"

namespace hansa::program {
namespace {

const learning::Constants& constants_of(const learning::Model& model) {
  static const learning::Constants none;
  return model.constants ? *model.constants : none;
}

bool is_same(const Tensor& a, const Tensor& b) {
  return a.spec() == b.spec() && (a.bytes() == 0 || std::memcmp(a.raw(), b.raw(), a.bytes()) == 0);
}

}  // namespace

Value saved_tensors(const learning::Model& model, const Value& weights, std::ostream& notices,
                    int64_t limit) {
  const learning::Constants& constants = constants_of(model);
  std::map<std::string, Value> tensors;
  for (size_t index = 0; index < weights.size(); ++index)
    tensors.emplace(weights.name(index), weights[index]);
  int64_t bytes = 0;
  for (const auto& entry : constants.tensors)
    bytes += static_cast<int64_t>(entry.second.laid.bytes());
  if (bytes <= limit) {
    for (const auto& [name, constant] : constants.tensors) tensors.emplace(name, constant.shown());
  } else {
    notices << fmt::format(
        "notice: the saved model leaves out {:.0f} MB of frozen tensors; load it into the module "
        "that has them, with load_state_dict(..., strict=False)\n",
        static_cast<double>(bytes) / 1e6);
  }
  for (const auto& [alias, name] : constants.aliases) {
    if (const auto found = tensors.find(name); found != tensors.end())
      tensors.emplace(alias, found->second);
  }
  return Value::structure({tensors.begin(), tensors.end()});
}

Value weights_among(const learning::Model& model, const Value& tensors) {
  const learning::Constants& constants = constants_of(model);
  std::map<std::string, Shape> shapes;
  const std::vector<Type> types = model.weights.leaves();
  for (size_t index = 0; index < types.size(); ++index)
    shapes.emplace(model.weight_names.at(index), types[index].shape());
  const auto shape_of = [&](const std::string& name) {
    return shapes.contains(name) ? std::optional(shapes.at(name)) : std::nullopt;
  };
  std::vector<std::pair<std::string, Value>> weights;
  // By a weight's first name: the place among `tensors` that gave it, and its own in `weights`.
  std::map<std::string, std::pair<size_t, size_t>> seen;
  for (size_t index = 0; index < tensors.size(); ++index) {
    std::string name = tensors.name(index);
    Tensor tensor = tensors[index].tensor();
    if (!shapes.contains(name)) {
      if (const auto old = learning::from_first_naming(name, tensor, shape_of))
        std::tie(name, tensor) = *old;
    }
    if (constants.aliases.contains(name)) name = constants.aliases.at(name);
    if (const auto frozen = constants.tensors.find(name); frozen != constants.tensors.end()) {
      if (is_same(tensor, frozen->second.shown())) continue;
      throw ValueError(
          "the tensor '{}' is frozen in the model, and differs from the model's own; load it into "
          "the module, and convert that again",
          tensors.name(index));
    }
    const auto [earlier, is_new] = seen.try_emplace(name, index, weights.size());
    if (is_new) {
      weights.emplace_back(name, tensor);
    } else if (!is_same(tensor, weights[earlier->second.second].second.tensor())) {
      throw ValueError("the tensors '{}' and '{}' differ, but are one weight in the model",
                       tensors.name(earlier->second.first), tensors.name(index));
    }
  }
  return Value::structure(std::move(weights));
}

}  // namespace hansa::program
