#include "hansa/data/fields.h"

#include <algorithm>
#include <set>

namespace hansa::data {
namespace {

using Names = std::vector<std::string>;

std::optional<size_t> find_field(const Type& type, const std::string& name) {
  const auto found = std::ranges::find(type.fields(), name, &Field::name);
  if (name.empty() || found == type.fields().end()) return std::nullopt;
  return found - type.fields().begin();
}

/// Whether a user named its fields. Keras calls them "input_layer", "input_layer_1" and the like.
bool has_chosen_names(const Type& type) {
  static const std::set<std::string> automatic = {"",      "activation",  "arr",          "dense",
                                                  "input", "input_layer", "keras_tensor", "output"};
  return std::ranges::any_of(type.fields(), [](const Field& field) {
    const size_t last = field.name.find_last_not_of("0123456789");
    const bool is_numbered = last != std::string::npos && field.name[last] == '_';
    return !automatic.contains(is_numbered ? field.name.substr(0, last) : field.name);
  });
}

Type refill(const Type& type, std::span<const Type>& leaves) {
  if (!type.is_struct()) {
    HANSA_CHECK(!leaves.empty());
    Type leaf = leaves.front();
    leaves = leaves.subspan(1);
    return leaf;
  }
  std::vector<Field> fields;
  for (const Field& field : type.fields())
    fields.push_back({field.name, refill(field.type, leaves)});
  return Type::structure(std::move(fields));
}

void add_columns(const Type& type, const std::string& own, const std::string& full, Names& owns,
                 Names& fulls) {
  if (!type.is_struct()) {
    owns.push_back(own);
    fulls.push_back(full);
    return;
  }
  for (size_t index = 0; index < type.size(); ++index) {
    const std::string& name = type.fields()[index].name;
    const std::string place = std::to_string(index);
    const bool follows_digit = !full.empty() && full.back() >= '0' && full.back() <= '9';
    const std::string step = name.empty() ? (follows_digit ? "_" : "") + place : "_" + name;
    add_columns(type[index], name.empty() ? own + step : name, full + step, owns, fulls);
  }
}

std::vector<int64_t> without_ones(const Shape& shape) {
  std::vector<int64_t> sizes = shape.to_vector();
  std::erase(sizes, 1);
  return sizes;
}

}  // namespace

Names Grouping::all_columns() const {
  Names all;
  for (const Names& names : columns) all.insert(all.end(), names.begin(), names.end());
  return all;
}

BatchFields fields_of(const Type& batch) {
  const auto holds_examples = [](const Type& leaf) {
    return leaf.shape().rank() > 0 && leaf.shape()[0] == kUnknown;
  };
  const auto is_empty = [](const Field& field) { return field.type.leaf_count() == 0; };
  if (!batch.is_struct() || batch.size() < 2 || batch.size() > 3 || !batch.is_tensors() ||
      !std::ranges::all_of(batch.leaves(), holds_examples) ||
      std::ranges::any_of(batch.fields(), is_empty)) {
    throw TypeError(
        "an experiment's batch is the features, the labels and perhaps the examples' weights, all "
        "of tensors with a first axis of any size, but the model takes {}",
        batch);
  }
  const std::optional<size_t> x = find_field(batch, "x");
  const std::optional<size_t> y = find_field(batch, "y");
  BatchFields fields = x && y ? BatchFields{*x, *y} : BatchFields();
  if (batch.size() == 3) fields.w = 3 - fields.x - fields.y;
  return fields;
}

Type in_usual_order(const Type& batch) {
  const BatchFields at = fields_of(batch);
  std::vector<Field> fields = {{"x", batch[at.x]}, {"y", batch[at.y]}};
  if (at.w) fields.push_back({"w", batch[*at.w]});
  return Type::structure(std::move(fields));
}

Type with_leaves(const Type& type, std::span<const Type> leaves) { return refill(type, leaves); }

Names leaf_paths(const Type& type, const std::string& root) {
  if (!type.is_struct()) return {root};
  Names paths;
  for (size_t index = 0; index < type.size(); ++index) {
    const std::string& name = type.fields()[index].name;
    const Names inner = leaf_paths(
        type[index], root.empty() && !name.empty() ? name : root + path_step(name, index));
    paths.insert(paths.end(), inner.begin(), inner.end());
  }
  return paths;
}

Names usual_columns(const Type& batch) {
  Names owns;
  Names fulls;
  for (const Field& field : batch.fields())
    add_columns(field.type, field.name, field.name, owns, fulls);
  for (size_t index = 0; index < owns.size(); ++index) {
    if (std::ranges::count(owns, owns[index]) == 1) fulls[index] = owns[index];
  }
  return fulls;
}

std::vector<size_t> match_leaves(const Type& given, const Type& wanted, const std::string& root,
                                 const std::string& whose) {
  const auto fail = [&] {
    throw ValueError("the data's {0} is {1}, but {2} {0} is {3}", root, given, whose, wanted);
  };
  if (given.leaf_count() != wanted.leaf_count()) fail();
  if (wanted.leaf_count() <= 1) return std::vector<size_t>(wanted.leaf_count());
  if (given.size() == 1 && wanted.size() > 1) return match_leaves(given[0], wanted, root, whose);
  if (wanted.size() == 1 && given.size() > 1) return match_leaves(given, wanted[0], root, whose);
  if (given.size() != wanted.size()) fail();

  const bool by_name = std::ranges::any_of(wanted.fields(), [&](const Field& field) {
    return find_field(given, field.name).has_value();
  });
  if (!by_name && wanted.size() > 1 && has_chosen_names(given) && has_chosen_names(wanted)) {
    throw ValueError(
        "the data's {0} is {1}, but {2} {0} is {3}, with other names; give the fields those names",
        root, given, whose, wanted);
  }
  std::vector<size_t> starts = {0};
  for (const Field& field : given.fields())
    starts.push_back(starts.back() + field.type.leaf_count());
  std::vector<size_t> sources;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const std::string& name = wanted.fields()[index].name;
    const std::optional<size_t> found = by_name ? find_field(given, name) : index;
    if (!found) fail();
    const size_t from = found.value_or(0);
    for (const size_t leaf :
         match_leaves(given[from], wanted[index], root + path_step(name, index), whose)) {
      sources.push_back(starts[from] + leaf);
    }
  }
  return sources;
}

std::optional<Rearrangement> rearrangement(const Shape& given, const Shape& wanted) {
  if (wanted.covers(given)) return Rearrangement::kNone;
  if (wanted.is_static()
          ? without_ones(wanted) == without_ones(given)
          : wanted.rank() == 1 && given.has_rank() && without_ones(given).size() == 1)
    return Rearrangement::kAxesOfOne;
  if (given.rank() == 3 && wanted.covers({given[2], given[0], given[1]}))
    return Rearrangement::kChannelsFirst;
  return std::nullopt;
}

void check_takes_weights(const Type& batch) {
  if (fields_of(batch).w) return;
  throw ValueError(
      "the data has a weight for each example, but the model takes only {}; give its input_spec a "
      "third field, as in (x, y, w), which a PyTorch loss gets as loss(output, y, w), or leave the "
      "weights out",
      batch);
}

}  // namespace hansa::data
