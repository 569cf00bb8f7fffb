#include "hansa/data/given_encoding.h"

#include <algorithm>

#include "hansa/data/cells.h"
#include "hansa/data/fitting.h"

namespace hansa::data::internal {
namespace {

using Kind = Feature::Kind;

void check_agrees(bool agrees, std::string_view key) {
  if (agrees) return;
  throw ValueError(
      "`{}` does not agree with `public_encoding`; remove that key, or make the encoding with it",
      key);
}

bool is_same_name(const std::string& first, const std::string& second) {
  return has_name({&first, 1}, second);
}

bool are_same_names(const std::vector<std::string>& first, const std::vector<std::string>& second) {
  return std::ranges::equal(first, second, is_same_name);
}

void check_feature(const Feature& given, const Feature& own, const Preparation& preparation) {
  check_agrees(is_same_name(given.name, own.name), "features");
  check_agrees(own.categories.empty() || own.categories == given.categories, "categories");
  const auto as_numbers = [](Kind kind) { return kind == Kind::kStored ? Kind::kNumbers : kind; };
  if (as_numbers(given.kind) != as_numbers(own.kind)) {
    throw ValueError(
        "`public_encoding` takes '{}' as {}, which it is not here; correct the column or "
        "`categorical`, or make the encoding from data of the same kind",
        own.name,
        as_numbers(given.kind) == Kind::kNumbers ? "numbers"
        : given.kind == Kind::kCategory          ? "categories"
                                                 : "text");
  }
  if (given.kind != Kind::kNumbers) return;
  check_agrees(preparation.divide_by.value_or(given.divisor) == given.divisor, "divide_by");
  check_agrees(!preparation.standardize || !given.mean.empty(), "standardize");
}

}  // namespace

void complete_roles(Roles& roles, const Encoding& encoding) {
  const bool names_others =
      !roles.label.empty() &&
      (encoding.label_columns().size() > 1 || !is_same_name(roles.label, encoding.label_column));
  if (encoding.targets && !roles.targets && !names_others) {
    roles.targets = encoding.targets;
    roles.label.clear();
  }
  if (roles.label.empty() && !roles.targets) roles.label = encoding.label_column;
  if (roles.weight.empty()) roles.weight = encoding.weight_column;
  const bool has_features = !roles.features.empty();
  if (!roles.inputs && encoding.inputs &&
      (!has_features || are_same_names(roles.features, encoding.inputs->all_columns()))) {
    roles.inputs = encoding.inputs;
  }
  for (const Feature& feature : encoding.features) {
    if (!has_features) roles.features.push_back(feature.name);
    if (feature.kind == Kind::kCategory && has_name(roles.features, feature.name))
      roles.categorical.push_back(feature.name);
  }
}

Encoding adopt_encoding(const Encoding& outline, const RawData& raw, const Preparation& preparation,
                        const DataRequest& request) {
  Encoding given = request.encoding.value();
  check_agrees(are_same_names(given.label_columns(), outline.label_columns()), "label_column");
  check_agrees(is_same_name(given.weight_column, outline.weight_column), "weight_column");
  if (raw.roles.inputs) {
    check_agrees(given.inputs && std::ranges::equal(given.inputs->columns,
                                                    raw.roles.inputs->columns, are_same_names),
                 "inputs");
  }
  check_agrees(given.features.size() == outline.features.size(), "features");
  for (size_t index = 0; index < given.features.size(); ++index)
    check_feature(given.features[index], outline.features[index], preparation);
  check_agrees(outline.classes.empty() || outline.classes == given.classes, "classes");
  check_agrees(outline.missing == Missing::kError || outline.missing == given.missing, "missing");
  check_agrees(preparation.shape.value_or(given.shape) == given.shape, "shape");
  if (raw.sequence_length > 0 && raw.sequence_length != given.shape.elements()) {
    throw ValueError("`public_encoding` is for another length of text; set `sequence_length = {}`",
                     given.shape.elements());
  }
  const bool regression = given.label == Encoding::Label::kNumber;
  if (!given.targets && request.regression.value_or(regression) != regression) {
    throw ValueError(
        "`public_encoding` is for {}, but the model's loss is not; make it with the same loss",
        regression ? "a regression" : "classes");
  }
  // The public examples may have lacked the last of the model's classes.
  if (given.label == Encoding::Label::kIndex)
    number_classes(given, request.model_classes.value_or(0));
  given.ignore_unknown = preparation.ignore_unknown.value_or(given.ignore_unknown);
  return given;
}

}  // namespace hansa::data::internal
