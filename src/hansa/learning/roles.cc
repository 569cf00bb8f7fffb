#include "hansa/learning/roles.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "hansa/learning/statistics.h"

namespace hansa::learning {
namespace {

/// Of the weights that are not trainable, and that the rule would have `averaged`.
std::vector<bool> choose_statistics(const Model& model, const std::vector<bool>& averaged) {
  if (std::count(averaged.begin(), averaged.end(), true) == 0) return averaged;
  const std::vector<Type> leaves = model.weights["non_trainable"].leaves();
  const auto name_of = [&](size_t index) {
    const size_t place = model.weights["trainable"].leaf_count() + index;
    return place < model.weight_names.size() ? model.weight_names[place] : std::to_string(place);
  };
  const auto layer_of = [&](size_t index) {
    const std::string name = name_of(index);
    return name.substr(0, name.find_last_of("./") + 1);
  };
  std::vector<bool> chosen = internal::changed_by_training(model);
  std::map<std::string, bool> averages_floats;
  for (size_t index = 0; index < leaves.size(); ++index) {
    if (chosen[index] && is_floating(leaves[index].dtype()))
      averages_floats[layer_of(index)] |= averaged[index];
  }
  for (size_t index = 0; index < leaves.size(); ++index) {
    const auto layer = averages_floats.find(layer_of(index));
    chosen[index] =
        chosen[index] && averaged[index] && (layer == averages_floats.end() || layer->second);
    const DType dtype = leaves[index].dtype();
    if (chosen[index] && !is_real(dtype) && dtype != DType::kBool) {
      throw ValueError("a training step changes '{}', but {} has no mean; make it frozen or local",
                       name_of(index), dtype);
    }
  }
  return chosen;
}

}  // namespace

std::vector<std::string> weights_matching(const Model& model, const std::string& pattern) {
  const auto matches = [&](const std::string& text) {
    return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
  };
  std::vector<std::string> found;
  for (const std::string& name : model.weight_names) {
    // Keras puts "/" after a layer's name, and a model file of version 1 a layout after "@".
    if (name.starts_with(pattern + ".") || name.starts_with(pattern + "/") || matches(name) ||
        matches(name.substr(0, name.find('@')))) {
      found.push_back(name);
    }
  }
  if (!found.empty()) return found;
  // Keras 3 puts a model's name before its layers'.
  std::ranges::copy_if(model.weight_names, std::back_inserter(found), [&](const std::string& name) {
    return name.find('/' + pattern + '/') != std::string::npos;
  });
  return found;
}

Subset::Subset(const Type& whole, std::vector<bool> chosen)
    : chosen_(std::move(chosen)), type_(whole) {
  const std::vector<Type> leaves = whole.leaves();
  if (chosen_.size() != leaves.size())
    throw ValueError("{} has {} tensors, not {}", whole, leaves.size(), chosen_.size());
  if (is_whole()) return;
  std::vector<Type> kept;
  for (size_t index = 0; index < leaves.size(); ++index) {
    if (chosen_[index]) kept.push_back(leaves[index]);
  }
  type_ = Type::tuple(kept);
}

Subset::Subset(const Type& whole) : Subset(whole, std::vector(whole.leaf_count(), true)) {}

bool Subset::is_whole() const { return std::count(chosen_.begin(), chosen_.end(), false) == 0; }

Symbols Subset::of(const Symbols& whole) const {
  const std::vector<Symbol> leaves = whole.leaves();
  std::vector<Symbol> kept;
  for (size_t index = 0; index < chosen_.size(); ++index) {
    if (chosen_[index]) kept.push_back(leaves.at(index));
  }
  return Symbols::from_leaves(kept, type_);
}

Symbols Subset::replace(const Symbols& whole, const Symbols& part) const {
  std::vector<Symbol> leaves = whole.leaves();
  const std::vector<Symbol> fresh = part.leaves();
  if (leaves.size() != chosen_.size() || fresh.size() != type_.leaf_count())
    throw TypeError("expected {} as a part of {}, got {}", type_, whole.type(), part.type());
  auto next = fresh.begin();
  for (size_t index = 0; index < chosen_.size(); ++index) {
    if (chosen_[index]) leaves[index] = *next++;
  }
  return whole.with_leaves(leaves);
}

WeightRoles assign_roles(const Model& model, const RoleRule& rule) {
  const std::vector<Type> leaves = model.weights.leaves();
  if (rule && model.weight_names.size() != leaves.size()) {
    throw ValueError("the model has {} tensors, but {} names", leaves.size(),
                     model.weight_names.size());
  }
  const size_t trainable_count = model.weights["trainable"].leaf_count();
  std::vector<bool> trained;
  std::vector<bool> sent;
  std::vector<bool> statistics;
  std::vector<bool> local;
  for (size_t index = 0; index < leaves.size(); ++index) {
    const bool trainable = index < trainable_count;
    Role role = rule ? rule(model.weight_names[index], trainable) : Role::kAveraged;
    if (trainable && role == Role::kAveraged && !is_floating(leaves[index].dtype()))
      role = Role::kFrozen;
    if (trainable) trained.push_back(role != Role::kFrozen);
    (trainable ? sent : statistics).push_back(role == Role::kAveraged);
    local.push_back(role == Role::kLocal);
  }
  if (std::count(sent.begin(), sent.end(), true) == 0) {
    throw ValueError("there is nothing to train: {}",
                     sent.empty() ? "the model has no trainable weights"
                                  : "every trainable tensor is frozen or local");
  }
  return {{model.weights["trainable"], trained},
          {model.weights["trainable"], sent},
          {model.weights["non_trainable"], choose_statistics(model, statistics)},
          {model.weights, local}};
}

}  // namespace hansa::learning
