#include "hansa/data/fitting.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "hansa/data/cells.h"
#include "hansa/data/grouping.h"
#include "hansa/data/limits.h"
#include "hansa/data/readers/readers.h"
#include "hansa/formats/json_document.h"

namespace hansa::data::internal {
namespace {

using Kind = Feature::Kind;
using Label = Encoding::Label;
using Names = std::vector<std::string>;

Feature outline_feature(const Field& field, bool is_categorical, const RawData& raw,
                        const Preparation& preparation) {
  const TensorSpec spec = field.type.spec();
  Feature feature{.name = field.name, .shape = spec.shape.slice(1)};
  if (spec.dtype == DType::kString || is_categorical) {
    if (feature.shape.elements() != 1) {
      throw ValueError("the feature '{}' is {}, but a category is one value per example",
                       field.name, spec);
    }
    feature.kind = raw.text == RawData::Text::kNone ? Kind::kCategory : Kind::kCharacters;
    feature.shape = {};
    return feature;
  }
  if ((!is_real(spec.dtype) && spec.dtype != DType::kBool) || feature.shape.elements() < 1) {
    throw ValueError("expected real numbers or text in the feature '{}', got {}", field.name, spec);
  }
  const Column* column = raw.train.table ? raw.train.table->find(field.name) : nullptr;
  const bool is_bytes = spec.dtype == DType::kUInt8 && feature.shape.rank() >= 2;
  const double usual = column != nullptr && column->divisor ? *column->divisor : is_bytes ? 255 : 1;
  feature.divisor = preparation.divide_by.value_or(usual);
  // Convolutions need a grey image to have an axis for its one channel.
  if (feature.shape.rank() == 2 && (is_bytes || field.name == "pixels")) {
    feature.shape = feature.shape.concat({1});
  }
  return feature;
}

void check_is_text(const std::string& text, const Column& column, int64_t row) {
  if (text.find('\0') != std::string::npos || hansa::internal::quote_json(text).empty()) {
    throw ValueError(
        "{}: '{}' holds bytes that are not UTF-8 text; store an image as numbers, or list the "
        "`features` without it",
        column.place(row), column.name);
  }
}

/// Distinct labels or categories, and where each was first seen.
using Seen = std::map<std::string, std::string>;

/// Refuses two values that have one `plain_spelling`. Single letters are exempt.
void check_spellings(const Seen& values, std::string_view remedy) {
  std::map<std::string, const Seen::value_type*> by_form;
  for (const Seen::value_type& value : values) {
    if (value.first.size() == 1) continue;
    const auto [first, is_new] = by_form.emplace(plain_spelling(value.first), &value);
    if (is_new) continue;
    throw ValueError(
        "{}: {} seems to be another spelling of {} ({}); use one of the two or, if they differ, {}",
        value.second, quote(value.first), quote(first->second->first), first->second->second,
        remedy);
  }
}

struct Survey {
  Seen labels;
  std::vector<Seen> categories;
  std::set<std::string, std::less<>> characters;
  int64_t longest = 0;

  void add_characters(const Column& column, std::span<const int64_t> rows) {
    for (const int64_t row : rows) {
      const std::string text = text_at(column, row);
      const std::vector<std::string_view> split = split_characters(text);
      longest = std::max(longest, std::ssize(split));
      for (const std::string_view character : split) {
        if (characters.contains(character)) continue;
        check_is_text(*characters.emplace(character).first, column, row);
      }
      if (longest > limits::kSequenceLength || std::ssize(characters) > limits::kClasses) {
        throw LimitError("{}: text may have {} characters in an example, of {} different ones",
                         column.place(row), limits::kSequenceLength, limits::kClasses);
      }
    }
  }

  void add_categories(size_t feature, const Column& column, std::span<const int64_t> rows) {
    for (const int64_t row : rows) {
      const std::string text = text_at(column, row);
      if (text.empty() || categories[feature].contains(text)) continue;
      check_is_text(text, column, row);
      categories[feature].emplace(text, column.place(row));
      if (std::ssize(categories[feature]) > limits::kCategories) {
        throw LimitError(
            "{}: '{}' has more than the limit of {} categories; leave it out of "
            "`features`",
            column.place(row), column.name, limits::kCategories);
      }
    }
  }

  /// It stops at one more than there may be classes.
  void add_labels(const Encoding& encoding, const Column& column, std::span<const int64_t> rows) {
    for (const int64_t row : rows) {
      if (std::ssize(labels) > limits::kClasses) return;
      std::string text = text_at(column, row);
      if (!lacks_label(encoding, text) && !labels.contains(text)) {
        check_is_text(text, column, row);
        labels.emplace(std::move(text), column.place(row));
      }
    }
  }
};

constexpr std::string_view kRegressionHint =
    "to predict a number, set `loss = \"mean_squared_error\"` in [model]";

void choose_classes(Encoding& encoding, const Seen& labels, const DataRequest& request) {
  std::map<double, const Seen::value_type*> numbers;
  bool all_numbers = true;
  for (const auto& label : labels) {
    const std::optional<double> number = parse_number(label.first);
    all_numbers = all_numbers && number;
    if (number) numbers.emplace(*number + 0, &label);
  }
  const auto odd = std::find_if(numbers.begin(), numbers.end(), [](const auto& entry) {
    return entry.first != std::floor(entry.first) || std::abs(entry.first) >= limits::kClasses;
  });
  if (all_numbers && odd != numbers.end()) {
    if (!request.regression) {
      encoding.label = Label::kNumber;
      return;
    }
    throw ValueError(
        "{}: the label {} is not a class's number, which is whole and below {}; {}, or else list "
        "the labels in `classes`",
        odd->second->second, odd->second->first, limits::kClasses, kRegressionHint);
  }
  if (std::ssize(labels) > limits::kClasses) {
    throw LimitError("{}: there are more than the limit of {} classes", labels.begin()->second,
                     limits::kClasses);
  }
  encoding.label = Label::kName;
  if (!all_numbers) {
    check_spellings(labels, "list the labels in `classes`");
    for (const auto& label : labels) encoding.classes.push_back(label.first);
  } else if (!numbers.empty() && numbers.begin()->first < 0) {
    for (const auto& entry : numbers) encoding.classes.push_back(fmt::format("{}", entry.first));
  } else {
    encoding.label = Label::kIndex;
    const int64_t most = numbers.empty() ? 0 : static_cast<int64_t>(numbers.rbegin()->first);
    number_classes(encoding, request.model_classes.value_or(most + 1));
  }
}

void set_shape(Encoding& encoding, const std::optional<Shape>& wanted) {
  int64_t width = 0;
  for (const Feature& feature : encoding.features) width += feature.width();
  if (width == 0) throw ValueError("the features have no values at all");
  if (encoding.inputs) {
    shape_inputs(*encoding.inputs, encoding.features);
    encoding.shape = {width};
    return;
  }
  const Feature& first = encoding.features.front();
  const bool keeps_shape = encoding.features.size() == 1 && !first.shape.is_scalar();
  encoding.shape = keeps_shape ? first.shape : Shape{width};
  if (!wanted || *wanted == encoding.shape) return;
  if (wanted->elements() != width || first.kind == Kind::kCharacters) {
    throw ValueError("an example has the shape {}, which cannot be given the `shape` {}",
                     encoding.shape, *wanted);
  }
  encoding.shape = *wanted;
}

/// Welford's running moments of the values that are present.
struct Moments {
  double count = 0;
  double absent = 0;
  double mean = 0;
  double squares = 0;
  std::vector<double> values;

  void add(double value, double weight = 1) {
    count += weight;
    const double step = value - mean;
    mean += step * (weight / count);
    squares += weight * step * (value - mean);
  }

  double median() {
    const auto middle = values.begin() + std::ssize(values) / 2;
    std::nth_element(values.begin(), middle, values.end());
    return values.size() % 2 == 1 ? *middle
                                  : (*middle + *std::max_element(values.begin(), middle)) / 2;
  }
};

void set_statistics(Feature& feature, std::vector<Moments>& axes, Missing rule, bool standardize) {
  for (Moments& axis : axes) {
    if (rule > Missing::kZero && axis.count == 0) {
      throw ValueError("no training example has a value for '{}'; leave it out of `features`",
                       feature.name);
    }
    if (rule >= Missing::kZero) {
      feature.fill.push_back(rule == Missing::kMean     ? axis.mean
                             : rule == Missing::kMedian ? axis.median()
                                                        : 0);
      if (axis.absent > 0) axis.add(feature.fill.back(), axis.absent);
    }
    if (!standardize) continue;
    if (!std::isfinite(axis.squares)) {
      throw ValueError("the values of '{}' are too large to standardize", feature.name);
    }
    feature.mean.push_back(axis.mean);
    feature.deviation.push_back(axis.squares > 0 ? std::sqrt(axis.squares / axis.count) : 1);
  }
}

}  // namespace

// A lazy source with numbered labels is not read through just to learn what the model says.
bool trusts_model(const Encoding& outline, const RawData& raw, const DataRequest& request) {
  return !raw.train.table && request.model_classes &&
         is_integer(raw.train.batch_type()[outline.label_column].spec().dtype);
}

void number_classes(Encoding& encoding, int64_t count) {
  while (std::ssize(encoding.classes) < std::min(count, limits::kClasses))
    encoding.classes.push_back(std::to_string(encoding.classes.size()));
}

void add_numbered_classes(Encoding& encoding, const Examples& examples) {
  const Column& labels = column_of(*examples.table, Feature{.name = encoding.label_column});
  for (const int64_t row : examples.rows.values<int64_t>()) {
    const double label = parse_number(text_at(labels, row)).value_or(0);
    if (label >= 0 && label < limits::kClasses)
      number_classes(encoding, static_cast<int64_t>(label) + 1);
  }
}

std::string label_among(const Names& names, const Roles& roles) {
  if (!roles.label.empty()) return names[find_name(names, roles.label)];
  Names found;
  for (const std::string& usual : usual_label_names()) {
    if (has_name(names, usual)) found.push_back(names[find_name(names, usual)]);
  }
  if (found.size() == 1) return found.front();
  throw ValueError("set `label_column` to the column to predict, one of {}{}",
                   join(std::span(names).first(std::min<size_t>(names.size(), 30))),
                   names.size() > 30 ? " and more" : "");
}

Encoding outline_encoding(const RawData& raw, const Preparation& preparation,
                          const DataRequest& request) {
  const Type& type = raw.train.batch_type();
  const Names names = names_of(type);
  const Roles& roles = raw.roles;
  Encoding encoding{.label_column = roles.targets ? "" : label_among(names, roles),
                    .classes = preparation.classes,
                    .missing = preparation.missing,
                    .ignore_unknown = preparation.ignore_unknown.value_or(false),
                    .any_spelling = !preparation.categories.empty()};
  outline_targets(encoding, raw, request);
  const Names labels = encoding.label_columns();
  const auto is_label = [&](const std::string& name) {
    return std::ranges::count(labels, name) > 0;
  };
  if (!roles.weight.empty()) {
    encoding.weight_column = with_context([] { return "`weight_column`"; },
                                          [&] { return names[find_name(names, roles.weight)]; });
    if (is_label(encoding.weight_column))
      throw ValueError("'{}' is a label, so it cannot be the `weight_column`", roles.weight);
  }
  const std::string client = roles.client.empty() ? "" : names[find_name(names, roles.client)];
  Names chosen;
  for (const std::string& name : roles.features) {
    const std::string& found = chosen.emplace_back(names[find_name(names, name)]);
    if (is_label(found) || found == encoding.weight_column) {
      throw ValueError("'{}' is the {}, so it cannot be one of the `{}`", name,
                       is_label(found) ? "label" : "weight", roles.inputs ? "inputs" : "features");
    }
  }
  for (size_t index = 0; roles.features.empty() && index < names.size(); ++index) {
    const std::string& name = names[index];
    if (!is_label(name) && name != client && name != encoding.weight_column) chosen.push_back(name);
  }
  if (chosen.empty()) throw ValueError("there is no column left to be a feature");
  std::set<std::string> categorical;
  for (const std::string& name : roles.categorical)
    categorical.insert(names[find_name(names, name)]);
  const auto outline = [&](const std::string& name) {
    return outline_feature({name, type[name]}, categorical.contains(name), raw, preparation);
  };
  if (raw.text != RawData::Text::kNone && (roles.inputs || encoding.targets))
    throw ValueError("text is one input, and its labels are the next characters");
  if (!outline_inputs(encoding, raw, chosen, preparation, request, outline)) {
    for (const std::string& name : chosen) encoding.features.push_back(outline(name));
  }
  for (const auto& [name, categories] : preparation.categories) {
    const auto feature =
        std::ranges::find(encoding.features, names[find_name(names, name)], &Feature::name);
    if (feature == encoding.features.end()) {
      throw ValueError("`categories` lists '{}', which is not a feature; labels go in `classes`",
                       name);
    }
    if (!feature->categories.empty()) throw ValueError("`categories` lists '{}' twice", name);
    feature->categories = categories;
  }
  if (raw.text == RawData::Text::kNextCharacters) encoding.label = Label::kCharacters;
  return encoding;
}

void fit_vocabulary(Encoding& encoding, const RawData& raw, const Preparation& preparation,
                    const DataRequest& request, const Pass& pass) {
  const bool is_text = encoding.features.front().kind == Kind::kCharacters;
  const bool regression = request.regression.value_or(false) && !encoding.targets;
  if (regression && (is_text || !encoding.classes.empty())) {
    throw ValueError("{}: the data has classes, but the loss is that of a regression", raw.origin);
  }
  if (request.model_classes.value_or(0) > limits::kClasses && !regression) {
    throw LimitError("a model may have at most {} classes, got {}", limits::kClasses,
                     *request.model_classes);
  }
  const bool finds_classes = !regression && encoding.classes.empty() && !encoding.targets;
  const bool reads_labels = finds_classes && !is_text && !trusts_model(encoding, raw, request);
  const auto is_complete = [](const Feature& feature) {
    return feature.kind == Kind::kNumbers || feature.kind == Kind::kStored ||
           !feature.categories.empty();
  };
  Survey survey{.categories = std::vector<Seen>(encoding.features.size())};
  const auto visit = [&](const Examples& examples) {
    const std::span rows = examples.rows.values<int64_t>();
    const Column& labels = column_of(*examples.table, encoding.label_column);
    if (is_text) survey.add_characters(labels, rows);
    if (reads_labels) survey.add_labels(encoding, labels, rows);
    for (size_t index = 0; index < encoding.features.size(); ++index) {
      const Feature& feature = encoding.features[index];
      if (is_complete(feature)) continue;
      const Column& column = column_of(*examples.table, feature);
      is_text ? survey.add_characters(column, rows) : survey.add_categories(index, column, rows);
    }
  };
  if (!request.keeps_secrets() &&
      (reads_labels || !std::ranges::all_of(encoding.features, is_complete))) {
    pass(visit);
  }

  for (size_t index = 0; index < encoding.features.size(); ++index) {
    Feature& feature = encoding.features[index];
    for (const auto& seen : survey.categories[index]) feature.categories.push_back(seen.first);
    if (feature.kind == Kind::kCategory && !has_name(raw.roles.categorical, feature.name)) {
      check_spellings(survey.categories[index], "list the column in `categorical`");
    }
  }
  if (is_text) {
    const int64_t steps = preparation.shape ? preparation.shape->elements() : survey.longest;
    encoding.features.front().shape = {std::max(steps, raw.sequence_length)};
    if (finds_classes) encoding.classes.assign(survey.characters.begin(), survey.characters.end());
    if (encoding.label != Label::kCharacters) encoding.label = Label::kName;
  } else if (encoding.targets) {
    with_context([&] { return raw.origin; }, [&] { fit_target_classes(encoding, request, pass); });
  } else if (finds_classes) {
    choose_classes(encoding, survey.labels, request);
  } else {
    encoding.label = regression ? Label::kNumber : Label::kName;
  }
  with_context([&] { return raw.origin; }, [&] { set_shape(encoding, preparation.shape); });
}

void check_model_classes(const Encoding& encoding, const DataRequest& request) {
  if (std::ssize(encoding.classes) > request.model_classes.value_or(limits::kClasses)) {
    const size_t shown = std::min<size_t>(encoding.classes.size(), 10);
    Names quoted(shown);
    std::transform(encoding.classes.begin(), encoding.classes.begin() + shown, quoted.begin(),
                   quote);
    throw ValueError(
        "the data has {} classes ({}{}), but the last layer gives {}; give it {} units",
        encoding.classes.size(), join(quoted), shown < encoding.classes.size() ? " and more" : "",
        request.model_classes.value_or(limits::kClasses), encoding.classes.size());
  }
}

void fit_statistics(Encoding& encoding, bool standardize, const Pass& pass) {
  std::vector<std::vector<Moments>> moments;
  for (const Feature& feature : encoding.features) {
    const int64_t axis = feature.shape.is_scalar() ? 1 : feature.shape[-1];
    moments.emplace_back(feature.kind == Feature::Kind::kNumbers ? axis : 0);
  }
  const auto visit = [&](const Examples& examples) {
    for (size_t index = 0; index < moments.size(); ++index) {
      if (moments[index].empty()) continue;
      const Feature& feature = encoding.features[index];
      const Column& column = column_of(*examples.table, feature);
      std::vector<double> numbers(feature.width());
      for (const int64_t row : examples.rows.values<int64_t>()) {
        read_feature(feature, column, row, numbers);
        for (size_t at = 0; at < numbers.size(); ++at) {
          Moments& axis = moments[index][at % moments[index].size()];
          if (std::isnan(numbers[at])) {
            ++axis.absent;
            continue;
          }
          axis.add(numbers[at]);
          if (encoding.missing == Missing::kMedian) axis.values.push_back(numbers[at]);
        }
      }
    }
  };
  if (standardize || encoding.missing > Missing::kZero) pass(visit);
  for (size_t index = 0; index < moments.size(); ++index) {
    set_statistics(encoding.features[index], moments[index], encoding.missing, standardize);
  }
}

}  // namespace hansa::data::internal
