#include "hansa/data/grouping.h"

#include <algorithm>

#include "hansa/data/cells.h"

namespace hansa::data::internal {
namespace {

using Names = std::vector<std::string>;

Grouping one_column_each(const Type& type, std::span<const std::string> names) {
  Grouping grouping{type};
  for (const std::string& name : names) grouping.columns.push_back({name});
  return grouping;
}

bool is_named(const Type& type) {
  return type.is_struct() && type.size() > 1 && !type.fields().front().name.empty();
}

/// The tensors of the model's `root` that each of `grouping`'s is to feed, if they are known.
std::vector<std::optional<TensorSpec>> wanted_specs(const Grouping& grouping,
                                                    const std::string& root,
                                                    const DataRequest& request) {
  std::vector<std::optional<TensorSpec>> specs(grouping.columns.size());
  if (!request.encoding && !request.model_batch) return specs;
  const Type wanted = request.encoding ? request.encoding->batch_type()[root]
                                       : in_usual_order(*request.model_batch)[root];
  const char* key = root == "x" ? "`inputs`" : "`label_column`";
  // The keys of a TOML table have no order, so they can be matched by name alone.
  const auto names_one = [&](const Field& field) {
    return std::ranges::count(grouping.type.fields(), field.name, &Field::name) > 0;
  };
  const bool lacks_names = is_named(grouping.type) && wanted.is_struct() && wanted.size() > 1 &&
                           std::ranges::none_of(wanted.fields(), names_one);
  const auto fail = [&] {
    throw ValueError("{} gives {}, but the model takes {} = {}; give {} with the columns of each",
                     key, join(leaf_paths(grouping.type, root)), root, wanted,
                     !wanted.is_struct()                    ? "one list"
                     : wanted.fields().front().name.empty() ? "a list, in that order,"
                                                            : "a table, under those names,");
  };
  if (lacks_names) fail();
  std::vector<size_t> sources;
  try {
    sources = match_leaves(grouping.type, wanted, root);
  } catch (const ValueError&) {
    fail();
  }
  const std::vector<Type> leaves = wanted.leaves();
  for (size_t index = 0; index < leaves.size(); ++index)
    specs[sources[index]] = leaves[index].spec();
  return specs;
}

/// Values in a row, as a CSV file must hold them, take the model's shape if they fill it.
Type batch_of(DType dtype, const Shape& own, const Shape& wanted) {
  const bool folds = own.rank() == 1 && wanted.is_static() && wanted.elements() == own.elements();
  return Type::tensor(dtype, Shape{kUnknown}.concat(folds ? wanted : own));
}

Shape each_of(const std::optional<TensorSpec>& spec) {
  return spec && spec->shape.has_rank() ? spec->shape.slice(1) : Shape::unknown_rank();
}

void check_has_values(const std::string& name, const TensorSpec& spec) {
  if (spec.shape.slice(1).elements() < 1)
    throw ValueError("'{}' is {}, which has no values", name, spec);
}

bool is_whole(DType dtype) { return is_integer(dtype) || dtype == DType::kBool; }

bool has_classes(const Encoding& encoding) {
  return encoding.targets && encoding.targets->type.is_tensor() &&
         is_integer(encoding.targets->type.dtype());
}

}  // namespace

void complete_roles(Roles& roles, const Type& model_batch) {
  const Type batch = in_usual_order(model_batch);
  const Names names = usual_columns(batch);
  const Type& x = batch["x"];
  const Type& y = batch["y"];
  if (x.leaf_count() > 1 && !roles.inputs) {
    if (!roles.features.empty()) {
      throw ValueError(
          "the model has several inputs, {}; in place of `features`, give each one's columns in "
          "`inputs`",
          x);
    }
    roles.inputs = one_column_each(x, std::span(names).first(x.leaf_count()));
  }
  if (y.leaf_count() == 1) return;
  const std::span own = std::span(names).subspan(x.leaf_count(), y.leaf_count());
  if (!roles.targets && roles.label.empty()) roles.targets = one_column_each(y, own);
  if (!roles.targets || !roles.targets->type.is_tensor()) return;
  const Names listed = roles.targets->all_columns();
  if (listed.size() != own.size()) return;
  if (std::ranges::is_permutation(listed, own)) {
    roles.targets = one_column_each(y, own);
  } else if (y.size() == own.size() && !is_named(y)) {
    roles.targets = one_column_each(y, listed);
  }
}

void outline_targets(Encoding& encoding, const RawData& raw, const DataRequest& request) {
  const Type& type = raw.train.batch_type();
  const Names names = names_of(type);
  Grouping targets =
      raw.roles.targets.value_or(Grouping{DType::kFloat32, {{encoding.label_column}}});
  if (!raw.roles.targets) {
    const TensorSpec label = type[encoding.label_column].spec();
    if (label.shape.slice(1).elements() == 1) {
      wanted_specs(targets, "y", request);
      return;
    }
    const Shape wanted = each_of(wanted_specs(targets, "y", request).front());
    const bool takes_one = wanted.has_rank() ? wanted.elements() == 1
                                             : request.model_classes && is_floating(label.dtype);
    if (takes_one) {
      throw ValueError(
          "expected one label per example in '{}', got {}; store a one-hot label as its class's "
          "number",
          encoding.label_column, label);
    }
  }
  const std::vector<std::optional<TensorSpec>> wanted = wanted_specs(targets, "y", request);
  std::vector<Type> leaves;
  for (Names& columns : targets.columns) {
    int64_t width = 0;
    bool are_whole = true;
    for (std::string& name : columns) {
      name = names[with_context([] { return "`label_column`"; },
                                [&] { return find_name(names, name); })];
      check_has_values(name, type[name].spec());
      width += type[name].shape().slice(1).elements();
      are_whole = are_whole && is_whole(type[name].dtype());
    }
    const std::optional<TensorSpec>& spec = wanted[leaves.size()];
    const bool are_classes = !request.regression.value_or(false) &&
                             (are_whole || request.model_classes || !encoding.classes.empty());
    DType dtype = spec ? spec->dtype : are_classes ? DType::kInt32 : DType::kFloat32;
    const Shape own = columns.size() == 1 ? type[columns[0]].shape().slice(1) : Shape{width};
    // One class for each example is an int32 wherever it comes from, and is widened for the model.
    if (targets.type.is_tensor() && width == 1 && dtype == DType::kInt64) dtype = DType::kInt32;
    leaves.push_back(batch_of(dtype, own, each_of(spec)));
  }
  targets.type = with_leaves(targets.type, leaves);
  encoding.label = Encoding::Label::kStored;
  encoding.label_column = targets.columns.front().front();
  encoding.targets = std::move(targets);
}

bool outline_inputs(Encoding& encoding, const RawData& raw, const Names& columns,
                    const Preparation& preparation, const DataRequest& request,
                    const OutlineFeature& outline) {
  Grouping inputs = raw.roles.inputs.value_or(Grouping{DType::kFloat32, {columns}});
  if (!raw.roles.inputs && !encoding.targets) return false;
  const std::vector<std::optional<TensorSpec>> wanted = wanted_specs(inputs, "x", request);
  if (!raw.roles.inputs && (!wanted[0] || is_floating(wanted[0]->dtype) || preparation.shape))
    return false;
  if (preparation.shape && !request.encoding)
    throw ValueError("`shape` is that of a lone input; with `inputs`, remove it");

  const Type& type = raw.train.batch_type();
  const Names names = names_of(type);
  std::vector<Type> leaves;
  for (Names& own : inputs.columns) {
    for (std::string& name : own) name = names[find_name(names, name)];
    const std::optional<TensorSpec>& spec = wanted[leaves.size()];
    const TensorSpec first = type[own.front()].spec();
    const bool is_image = first.dtype == DType::kUInt8 && first.shape.rank() >= 3;
    const bool is_stored = spec ? preparation.as_given || !is_floating(spec->dtype)
                                : own.size() == 1 && is_whole(first.dtype) && !is_image &&
                                      !has_name(raw.roles.categorical, own.front());
    const DType dtype = !is_stored ? DType::kFloat32 : spec ? spec->dtype : first.dtype;
    for (const std::string& name : own) {
      if (!is_stored) {
        encoding.features.push_back(outline(name));
        continue;
      }
      const bool is_text = type[name].dtype() == DType::kString;
      if (dtype != DType::kString && (is_text || has_name(raw.roles.categorical, name))) {
        throw ValueError(
            "'{}' holds categories, which become one-hot numbers of float32, but the model takes "
            "{}; store each one's number",
            name, dtype);
      }
      check_has_values(name, type[name].spec());
      encoding.features.push_back({name, Feature::Kind::kStored, type[name].shape().slice(1)});
    }
    // Until `shape_inputs`, the shape is the model's.
    leaves.push_back(Type::tensor(dtype, spec ? spec->shape : Shape::unknown_rank()));
  }
  inputs.type = with_leaves(inputs.type, leaves);
  encoding.inputs = std::move(inputs);
  return true;
}

void shape_inputs(Grouping& inputs, std::span<const Feature> features) {
  std::vector<Type> leaves = inputs.type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index) {
    const std::span own = features.first(inputs.columns[index].size());
    features = features.subspan(own.size());
    int64_t width = 0;
    for (const Feature& feature : own) width += feature.width();
    if (width == 0) throw ValueError("'{}' has no values at all", own.front().name);
    const bool keeps_shape =
        own.size() == 1 && (own[0].kind == Feature::Kind::kStored || !own[0].shape.is_scalar());
    leaves[index] = batch_of(leaves[index].dtype(), keeps_shape ? own[0].shape : Shape{width},
                             each_of(leaves[index].spec()));
  }
  inputs.type = with_leaves(inputs.type, leaves);
}

void fit_target_classes(Encoding& encoding, const DataRequest& request, const Pass& pass) {
  if (!has_classes(encoding)) {
    if (encoding.classes.empty()) return;
    throw ValueError("`classes` is for labels that are one tensor of integers, but y is {}",
                     encoding.batch_type()["y"]);
  }
  for (size_t index = 0; index < encoding.classes.size(); ++index) {
    const auto place = static_cast<double>(index);
    if (parse_number(encoding.classes[index]).value_or(place) == place) continue;
    throw ValueError(
        "labels with axes that are numbers are those of their classes, so `classes` cannot have {} "
        "at position {}",
        encoding.classes[index], index);
  }
  if (!encoding.classes.empty()) return;
  if (request.model_classes) return number_classes(encoding, *request.model_classes);
  if (request.keeps_secrets() || encoding.batch_type()["y"].shape().rank() > 1) return;
  pass([&](const Examples& examples) { add_numbered_classes(encoding, examples); });
}

void check_target_classes(const Encoding& encoding, const DataRequest& request,
                          const Examples& encoded) {
  const Column* y = encoded.table->find("y");
  if (!request.model_classes || y == nullptr || !is_integer(y->values.dtype())) return;
  std::vector<double> labels(y->values.shape().slice(1).elements());
  const auto count = static_cast<double>(*request.model_classes);
  // Among several labels, a negative one is padding, unless the loss has its own label for that.
  const bool may_pad = labels.size() > 1 && !request.ignored_label;
  for (const int64_t row : encoded.rows.values<int64_t>()) {
    numbers_at(*y, row, labels);
    for (const double label : labels) {
      if ((label < count && (label >= 0 || may_pad)) || label == request.ignored_label) continue;
      throw ValueError(
          "{}: the label {} in '{}' is out of range: the model has {} classes, numbered from 0",
          y->place(row), HiddenCells::are_hidden() ? kHiddenCell : fmt::format("{}", label),
          encoding.label_column, count);
    }
  }
}

}  // namespace hansa::data::internal
