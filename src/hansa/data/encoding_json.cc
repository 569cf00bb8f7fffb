#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "hansa/base/nesting.h"
#include "hansa/data/encoding.h"

namespace hansa::data {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

/// Version 2 adds `any_spelling`, `inputs`, `targets`, `weight_column` and `tokens`. An encoding
/// without those is written as version 1.
constexpr int kVersion = 2;
constexpr const char* kVersionKey = "hansa_encoding_version";

Names feature_kinds() { return {"numbers", "category", "characters", "stored"}; }
Names label_kinds() { return {"number", "index", "name", "characters", "stored"}; }

template <typename Enum>
std::string name_of(Enum value, const Names& names) {
  return names.at(static_cast<size_t>(value));
}

template <typename Enum>
Enum value_of(const Json& name, const Names& names) {
  const auto found = std::find(names.begin(), names.end(), name.get<std::string>());
  if (found == names.end())
    throw ValueError("expected one of {}, got {}", join(names), name.dump());
  return static_cast<Enum>(found - names.begin());
}

Shape shape_of(const Json& dims) {
  Shape shape(dims.get<std::vector<int64_t>>());
  if (shape.elements() < 1) throw ValueError("expected a shape with elements, got {}", shape);
  check_tensor_size(DType::kFloat64, shape);
  return shape;
}

Names distinct_names(const Json& list) {
  auto names = list.get<Names>();
  if (std::set(names.begin(), names.end()).size() < names.size()) {
    throw ValueError("a list of classes or categories has one twice");
  }
  return names;
}

Feature feature_of(const Json& entry) {
  const auto numbers = [&](const char* key) { return entry.value(key, std::vector<double>()); };
  Feature feature{entry.at("name").get<std::string>(),
                  value_of<Feature::Kind>(entry.at("kind"), feature_kinds()),
                  shape_of(entry.at("shape")),
                  entry.value("divisor", 1.0),
                  numbers("fill"),
                  numbers("mean"),
                  numbers("deviation"),
                  distinct_names(entry.value("categories", Json::array()))};
  const size_t axis = feature.shape.is_scalar() ? 1 : feature.shape[-1];
  const auto fits = [&](const std::vector<double>& list) {
    return list.empty() || list.size() == axis;
  };
  if (!fits(feature.fill) || !fits(feature.mean) || feature.divisor == 0 ||
      feature.mean.size() != feature.deviation.size()) {
    throw ValueError("the statistics of '{}' do not fit its shape {}", feature.name, feature.shape);
  }
  return feature;
}

/// A tensor is an object with its `columns`, and a struct a list of its fields.
Json json_of(const Type& type, std::span<const Names>& columns) {
  if (type.is_tensor()) {
    Json tensor = {{"dtype", to_string(type.dtype())},
                   {"shape", type.shape().slice(1).to_vector()},
                   {"columns", columns.front()}};
    columns = columns.subspan(1);
    return tensor;
  }
  Json fields = Json::array();
  for (const Field& field : type.fields())
    fields.push_back({{"name", field.name}, {"value", json_of(field.type, columns)}});
  return fields;
}

Json json_of(const Grouping& grouping) {
  std::span<const Names> columns = grouping.columns;
  return json_of(grouping.type, columns);
}

Type type_of(const Json& entry, std::vector<Names>& columns) {
  if (entry.empty()) throw ValueError("an input or a target is empty");
  if (entry.is_array()) {
    std::vector<Field> fields;
    for (const Json& field : entry)
      fields.push_back({field.at("name").get<std::string>(), type_of(field.at("value"), columns)});
    return Type::structure(std::move(fields));
  }
  const DType dtype = parse_dtype(entry.at("dtype").get<std::string>()).value_or(DType::kInvalid);
  if (!is_real(dtype) && dtype != DType::kBool && dtype != DType::kString)
    throw ValueError("examples cannot be of {}", entry.at("dtype").dump());
  if (columns.emplace_back(entry.at("columns").get<Names>()).empty())
    throw ValueError("an input or a target has no columns");
  return Type::tensor(dtype, Shape{kUnknown}.concat(shape_of(entry.at("shape"))));
}

std::optional<Grouping> grouping_of(const Json& top, const char* key) {
  if (!top.contains(key)) return std::nullopt;
  Grouping grouping;
  grouping.type = type_of(top.at(key), grouping.columns);
  return grouping;
}

/// A site takes its encoding from a stranger, and `encode` writes where the inputs say.
void check_groupings(const Encoding& encoding) {
  using Kind = Feature::Kind;
  const bool is_text = encoding.features.front().kind == Kind::kCharacters;
  if ((encoding.label == Encoding::Label::kStored) != encoding.targets.has_value() ||
      (is_text && (encoding.inputs || encoding.targets))) {
    throw ValueError("its kinds of label and of feature do not fit its inputs and targets");
  }
  std::span<const Feature> features = encoding.features;
  if (!encoding.inputs) {
    if (std::ranges::count(features, Kind::kStored, &Feature::kind) == 0) return;
    throw ValueError("it has a stored feature, but no inputs");
  }
  Names names;
  for (const Feature& feature : features) names.push_back(feature.name);
  if (names != encoding.inputs->all_columns()) throw ValueError("its inputs are not its features");
  size_t input = 0;
  for (const Type& leaf : encoding.inputs->type.leaves()) {
    const std::span own = features.first(encoding.inputs->columns[input++].size());
    features = features.subspan(own.size());
    int64_t width = 0;
    for (const Feature& feature : own) width += feature.width();
    const auto stored = std::ranges::count(own, Kind::kStored, &Feature::kind);
    if (width != leaf.shape().slice(1).elements() ||
        (stored != std::ssize(own) && (stored > 0 || leaf.dtype() != DType::kFloat32))) {
      throw ValueError("the features from '{}' on do not make an input of {}", own[0].name, leaf);
    }
  }
}

Encoding encoding_of(const Json& top) {
  Encoding encoding{.shape = shape_of(top.at("shape")),
                    .label_column = top.at("label_column").get<std::string>(),
                    .label = value_of<Encoding::Label>(top.at("label"), label_kinds()),
                    .classes = distinct_names(top.at("classes")),
                    .missing = value_of<Missing>(top.at("missing"), missing_rule_names()),
                    .ignore_unknown = top.at("ignore_unknown").get<bool>(),
                    .any_spelling = top.value("any_spelling", false),
                    .inputs = grouping_of(top, "inputs"),
                    .targets = grouping_of(top, "targets"),
                    .weight_column = top.value("weight_column", "")};
  int64_t width = 0;
  for (const Json& entry : top.at("features")) {
    width += encoding.features.emplace_back(feature_of(entry)).width();
    if (encoding.features.back().kind == Feature::Kind::kCharacters &&
        top.at("features").size() > 1) {
      throw ValueError("a feature of characters must be the only one");
    }
  }
  if (width != encoding.shape.elements()) {
    throw ValueError("its features make {} numbers, but its shape is {}", width, encoding.shape);
  }
  check_groupings(encoding);
  if (!top.contains("tokens")) return encoding;
  encoding.tokens = parse_token_rules(top.at("tokens").dump());
  const Type batch = encoding.batch_type();
  if (encoding.tokens.tensors.size() != batch["x"].leaf_count() + batch["y"].leaf_count())
    throw ValueError("its rules for tokens do not fit its batch");
  return encoding;
}

}  // namespace

std::string to_json(const Encoding& encoding) {
  Json features = Json::array();
  for (const Feature& feature : encoding.features) {
    Json entry = {{"name", feature.name},
                  {"kind", name_of(feature.kind, feature_kinds())},
                  {"shape", feature.shape.to_vector()}};
    if (feature.divisor != 1) entry["divisor"] = feature.divisor;
    if (!feature.fill.empty()) entry["fill"] = feature.fill;
    if (!feature.mean.empty()) entry["mean"] = feature.mean;
    if (!feature.deviation.empty()) entry["deviation"] = feature.deviation;
    if (!feature.categories.empty()) entry["categories"] = feature.categories;
    features.push_back(std::move(entry));
  }
  const bool is_new = encoding.any_spelling || encoding.inputs || encoding.targets ||
                      !encoding.weight_column.empty() || !encoding.tokens.tensors.empty();
  Json top = {{kVersionKey, is_new ? kVersion : 1},
              {"features", std::move(features)},
              {"shape", encoding.shape.to_vector()},
              {"label_column", encoding.label_column},
              {"label", name_of(encoding.label, label_kinds())},
              {"classes", encoding.classes},
              {"missing", name_of(encoding.missing, missing_rule_names())},
              {"ignore_unknown", encoding.ignore_unknown}};
  if (encoding.any_spelling) top["any_spelling"] = true;
  if (encoding.inputs) top["inputs"] = json_of(*encoding.inputs);
  if (encoding.targets) top["targets"] = json_of(*encoding.targets);
  if (!encoding.weight_column.empty()) top["weight_column"] = encoding.weight_column;
  if (!encoding.tokens.tensors.empty()) top["tokens"] = Json::parse(to_json(encoding.tokens));
  try {
    return top.dump(2) + "\n";
  } catch (const Json::exception& error) {
    throw ValueError("the names of columns, classes and categories must be UTF-8: {}",
                     error.what());
  }
}

Encoding parse_encoding(std::string_view json) {
  try {
    const Json top = Json::parse(json, [](int depth, Json::parse_event_t, Json&) {
      check_nesting(depth, "the encoding");
      return true;
    });
    if (top.at(kVersionKey) != 1 && top.at(kVersionKey) != kVersion) {
      throw ValueError(
          "the encoding has format version {}, but this Hansa reads only up to {}; upgrade it",
          top.at(kVersionKey).dump(), kVersion);
    }
    return with_context([] { return "the encoding is damaged"; }, [&] { return encoding_of(top); });
  } catch (const Json::exception& error) {
    throw ValueError("the encoding is damaged: {}", error.what());
  }
}

}  // namespace hansa::data
