#include "hansa/learning/model.h"

#include <algorithm>

#include "hansa/language/computation.h"

namespace hansa::learning {

Type totals_type(const Model& model) {
  return local_computation(model.initial_totals).type().result();
}

size_t constrained_index(const Model& model, const std::string& name) {
  const std::vector<std::string>& names = model.weight_names;
  const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
  if (index == names.size() || index >= model.weights["trainable"].leaf_count())
    throw ValueError("there is a constraint for {:?}, which is not a trainable weight", name);
  return index;
}

}  // namespace hansa::learning
