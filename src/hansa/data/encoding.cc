#include "hansa/data/encoding.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "hansa/base/suggest.h"
#include "hansa/data/cells.h"
#include "hansa/data/stored.h"
#include "hansa/data/tokens.h"

namespace hansa::data {
namespace internal {
namespace {

using Rows = std::span<const int64_t>;

/// From names to their positions. It refers to the list that it was made from.
class Index {
 public:
  explicit Index(const std::vector<std::string>& names) {
    for (const std::string& name : names) positions_.emplace(name, positions_.size());
  }

  /// -1 if it is not there.
  int32_t find(std::string_view name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? -1 : found->second;
  }

  /// The same, but "1.0" is also found as "1".
  int32_t find_value(const std::string& text, bool any_spelling) {
    if (const int32_t named = find(text); named >= 0) return named;
    if (const std::optional<double> number = parse_number(text)) {
      if (const int32_t named = find(fmt::format("{}", *number + 0)); named >= 0) return named;
    }
    if (!any_spelling || text.empty()) return -1;
    if (spellings_.empty()) {
      for (const auto& [name, position] : positions_) {
        const auto [entry, is_new] =
            spellings_.emplace(plain_spelling(std::string(name)), position);
        if (!is_new) entry->second = -1;
      }
    }
    const auto found = spellings_.find(plain_spelling(text));
    return found == spellings_.end() ? -1 : found->second;
  }

  int32_t find_category(const std::string& text, const Encoding& encoding) {
    return encoding.any_spelling ? find_value(text, true) : find(text);
  }

 private:
  std::unordered_map<std::string_view, int32_t> positions_;
  /// Made when it is first needed. A spelling that several names share has -1.
  std::unordered_map<std::string, int32_t> spellings_;
};

std::string suggest_for_cell(std::string_view text, const std::vector<std::string>& names) {
  return HiddenCells::are_hidden() ? "" : suggest(text, names);
}

[[noreturn]] void fail_missing(const Column& column, int64_t row) {
  throw ValueError(
      "{}: the value is missing; fill it in, or set `missing` to \"drop\"{} or \"zero\"",
      column.place(row), HiddenCells::are_hidden() ? "" : R"(, "mean", "median")");
}

float narrow(double number, const Column& column, int64_t row) {
  if (!(std::abs(number) <= std::numeric_limits<float>::max())) {
    throw ValueError("{}: expected a finite number that float32 can hold, got {}",
                     column.place(row),
                     HiddenCells::are_hidden() ? kHiddenCell : fmt::format("{}", number));
  }
  return static_cast<float>(number);
}

/// Writes a feature of row `r` at `x + r * stride`.
void encode_numbers(const Feature& feature, const Column& column, Rows rows, float* x,
                    int64_t stride) {
  std::vector<double> numbers(feature.width());
  for (const int64_t row : rows) {
    read_feature(feature, column, row, numbers);
    for (size_t at = 0; at < numbers.size(); ++at) {
      double number = numbers[at];
      if (std::isnan(number)) {
        if (feature.fill.empty()) fail_missing(column, row);
        number = feature.fill[at % feature.fill.size()];
      }
      if (!feature.mean.empty()) {
        const size_t axis = at % feature.mean.size();
        number = (number - feature.mean[axis]) / feature.deviation[axis];
      }
      x[row * stride + at] = narrow(number, column, row);
    }
  }
}

void encode_category(const Encoding& encoding, const Feature& feature, const Column& column,
                     Rows rows, float* x, int64_t stride) {
  Index index(feature.categories);
  for (const int64_t row : rows) {
    const std::string text = text_at(column, row);
    if (const int32_t category = index.find_category(text, encoding); category >= 0) {
      x[row * stride + category] = 1;
    } else if (text.empty()) {
      if (encoding.missing <= Missing::kDrop) fail_missing(column, row);
    } else if (!encoding.ignore_unknown) {
      throw ValueError(
          "{}: the training data has no category {}{}; list it in `categories` or, to encode such "
          "values as zeros, train with `unknown_categories = \"ignore\"`",
          column.place(row), quote_cell(text), suggest_for_cell(text, feature.categories));
    }
  }
}

Tensor encode_characters(const Encoding& encoding, const Column& column, Rows rows,
                         int32_t padding) {
  const Index index(encoding.classes);
  const int64_t steps = encoding.shape.elements();
  Tensor result = Tensor::full(DType::kInt32, {column.values.shape()[0], steps}, padding);
  for (const int64_t row : rows) {
    const std::string text = text_at(column, row);
    const std::vector<std::string_view> characters = split_characters(text);
    if (std::ssize(characters) > steps) {
      throw ValueError("{}: expected at most {} characters, as in the training data, got {}",
                       column.place(row), steps, characters.size());
    }
    int32_t* to = result.mutable_data<int32_t>() + row * steps;
    for (const std::string_view character : characters) {
      *to = index.find(character);
      if (*to++ < 0) {
        throw ValueError("{}: the character {} is not in the training data's vocabulary",
                         column.place(row), quote_cell(character));
      }
    }
  }
  return result;
}

/// A tensor of `dtype` that has `features`, one after another, in the shape `each`.
Column encode_features(const Encoding& encoding, std::span<const Feature> features, DType dtype,
                       const Shape& each, const Examples& raw) {
  const Rows rows = raw.rows.values<int64_t>();
  const Feature& first = features.front();
  const Column& only = column_of(*raw.table, first);
  const Shape shape = Shape{raw.table->size()}.concat(each);
  if (first.kind == Feature::Kind::kCharacters) {
    return {"x", encode_characters(encoding, only, rows, 0), std::nullopt, only.origin};
  }
  if (first.kind == Feature::Kind::kStored) {
    std::vector<const Column*> columns;
    for (const Feature& feature : features) columns.push_back(&column_of(*raw.table, feature));
    const StoredRules rules{encoding.missing == Missing::kZero,
                            R"(fill it in, or set `missing` to "drop" or "zero")"};
    return {"x", take_stored(columns, rows, dtype, each, rules), std::nullopt, only.origin,
            columns.size() == 1 ? only.locate : nullptr};
  }
  if (features.size() == 1 && first.kind == Feature::Kind::kNumbers && first.mean.empty() &&
      only.values.dtype() == DType::kUInt8) {
    return {"x", only.values.reshaped(shape), static_cast<float>(first.divisor), only.origin};
  }
  Tensor x = Tensor::zeros(DType::kFloat32, shape);
  if (x.size() == 0) return {"x", std::move(x), std::nullopt, only.origin};
  float* start = x.mutable_data<float>();
  for (const Feature& feature : features) {
    const Column& column = column_of(*raw.table, feature);
    if (feature.kind == Feature::Kind::kCategory) {
      encode_category(encoding, feature, column, rows, start, each.elements());
    } else {
      encode_numbers(feature, column, rows, start, each.elements());
    }
    start += feature.width();
  }
  return {"x", std::move(x), std::nullopt, only.origin};
}

void add_inputs(const Encoding& encoding, const Examples& raw, std::vector<Column>& columns) {
  std::span<const Feature> features = encoding.features;
  if (!encoding.inputs) {
    columns.push_back(encode_features(encoding, features, DType::kFloat32, encoding.shape, raw));
    return;
  }
  size_t input = 0;
  for (const Type& leaf : encoding.inputs->type.leaves()) {
    const size_t count = encoding.inputs->columns.at(input++).size();
    columns.push_back(
        encode_features(encoding, features.first(count), leaf.dtype(), leaf.shape().slice(1), raw));
    features = features.subspan(count);
  }
}

void add_labels(const Encoding& encoding, const Examples& raw, std::vector<Column>& columns) {
  if (!encoding.targets) {
    columns.push_back({"y", encode_labels(encoding, raw), std::nullopt,
                       column_of(*raw.table, encoding.label_column).origin});
    return;
  }
  size_t target = 0;
  for (const Type& leaf : encoding.targets->type.leaves()) {
    std::vector<const Column*> own;
    for (const std::string& name : encoding.targets->columns.at(target++))
      own.push_back(&column_of(*raw.table, name));
    columns.push_back({"y",
                       take_stored(own, raw.rows.values<int64_t>(), leaf.dtype(),
                                   leaf.shape().slice(1), {.classes = encoding.classes}),
                       std::nullopt, own.front()->origin,
                       own.size() == 1 ? own[0]->locate : nullptr});
  }
}

/// Null if the encoding or the table has none.
const Column* find_weights(const Encoding& encoding, const Table& table) {
  const std::string& name = encoding.weight_column;
  return !name.empty() && has_name(names_of(table.batch_type()), name) ? &column_of(table, name)
                                                                       : nullptr;
}

int32_t class_of(const Encoding& encoding, Index& names, const std::string& text,
                 const Column& column, int64_t row) {
  if (const int32_t named = names.find_value(text, encoding.any_spelling); named >= 0) return named;
  if (encoding.label == Encoding::Label::kIndex && parse_number(text)) {
    throw ValueError(
        "{}: the label {}{} is out of range: there are {} classes, numbered from 0; give the last "
        "layer more units, or list the labels in `classes`",
        column.locate ? column.place(row) : column.origin,
        HiddenCells::are_hidden() ? kHiddenCell : text,
        column.locate ? "" : fmt::format(" of example {}", row), encoding.classes.size());
  }
  throw ValueError("{}: the label {} is not one of the classes{}", column.place(row),
                   quote_cell(text), suggest_for_cell(text, encoding.classes));
}

}  // namespace

const Column& column_of(const Table& table, std::string_view name) {
  // Features are asked for in the columns' order, so a search that starts where the last one ended
  // keeps a table of thousands from taking quadratic time.
  thread_local size_t last = 0;
  const std::vector<Column>& columns = table.columns();
  for (size_t tried = 0; tried < columns.size(); ++tried) {
    last = (last + 1) % columns.size();
    if (columns[last].name == name) return columns[last];
  }
  return with_context([&] { return table.columns().front().origin; },
                      [&]() -> const Column& {
                        return table.columns()[find_name(names_of(table.batch_type()), name)];
                      });
}

const Column& column_of(const Table& table, const Feature& feature) {
  const Column& column = column_of(table, feature.name);
  const Shape found = column.values.shape().slice(1);
  const bool has_axes =
      feature.kind == Feature::Kind::kNumbers || feature.kind == Feature::Kind::kStored;
  const Shape expected = has_axes ? feature.shape : Shape();
  if (!is_stored_as(found, expected)) {
    throw ValueError("{}: expected examples of shape {} in '{}', got the shape {}", column.origin,
                     expected, column.name, found);
  }
  return column;
}

void read_feature(const Feature& feature, const Column& column, int64_t row,
                  std::span<double> numbers) {
  if (column.values.dtype() == DType::kString) {
    const std::string* texts = column.values.data<std::string>() + row * numbers.size();
    for (double& number : numbers) {
      const std::string& text = *texts++;
      number = parse_number(text).value_or(std::numeric_limits<double>::quiet_NaN());
      if (std::isnan(number) && !marks_missing(text)) {
        throw ValueError("{}: expected a number, as in the training data, got {}",
                         column.place(row), quote_cell(text));
      }
    }
  } else {
    numbers_at(column, row, numbers);
  }
  for (double& number : numbers) {
    if (std::isinf(number)) narrow(number, column, row);
    number /= feature.divisor;
  }
}

bool lacks_label(const Encoding& encoding, std::string_view text) {
  return marks_missing(text) && std::find(encoding.classes.begin(), encoding.classes.end(), text) ==
                                    encoding.classes.end();
}

Examples complete_examples(const Encoding& encoding, const Examples& raw, bool with_labels) {
  std::vector<int64_t> rows = raw.rows.to_vector<int64_t>();
  for (const Feature& feature : encoding.features) {
    const Column& column = column_of(*raw.table, feature);
    std::vector<double> numbers(feature.shape.elements());
    std::erase_if(rows, [&](int64_t row) {
      if (feature.kind == Feature::Kind::kStored) return has_gap(column, row);
      if (feature.kind != Feature::Kind::kNumbers) return text_at(column, row).empty();
      read_feature(feature, column, row, numbers);
      return std::any_of(numbers.begin(), numbers.end(), [](double n) { return std::isnan(n); });
    });
  }
  if (const Column* weights = with_labels ? find_weights(encoding, *raw.table) : nullptr)
    std::erase_if(rows, [&](int64_t row) { return has_gap(*weights, row); });
  if (with_labels && encoding.targets) {
    for (const std::string& name : encoding.label_columns()) {
      const Column& labels = column_of(*raw.table, name);
      std::erase_if(rows, [&](int64_t row) { return has_gap(labels, row, encoding.classes); });
    }
  } else if (with_labels && encoding.label != Encoding::Label::kCharacters) {
    const Column& labels = column_of(*raw.table, Feature{.name = encoding.label_column});
    std::erase_if(rows, [&](int64_t row) { return lacks_label(encoding, text_at(labels, row)); });
  }
  return {raw.table, Tensor::vector(rows)};
}

Examples listed_examples(const Encoding& encoding, const Examples& raw) {
  std::vector<int64_t> rows = raw.rows.to_vector<int64_t>();
  Index names(encoding.classes);
  const Column& labels = column_of(*raw.table, Feature{.name = encoding.label_column});
  const auto keep_text_of = [&](const Column& column) {
    std::erase_if(rows, [&](int64_t row) {
      const std::string text = text_at(column, row);
      const std::vector<std::string_view> characters = split_characters(text);
      return std::ssize(characters) > encoding.shape.elements() ||
             std::ranges::any_of(characters, [&](auto one) { return names.find(one) < 0; });
    });
  };
  if (encoding.features.front().kind == Feature::Kind::kCharacters) {
    keep_text_of(column_of(*raw.table, encoding.features.front()));
    keep_text_of(labels);
  } else {
    std::erase_if(rows, [&](int64_t row) {
      const std::string text = text_at(labels, row);
      return names.find_value(text, encoding.any_spelling) < 0 && !marks_missing(text);
    });
  }
  return {raw.table, Tensor::vector(rows)};
}

std::vector<int64_t> unlisted_rows(const Encoding& encoding, const Feature& feature,
                                   const Examples& raw) {
  std::vector<int64_t> rows = raw.rows.to_vector<int64_t>();
  Index categories(feature.categories);
  const Column& column = column_of(*raw.table, feature);
  std::erase_if(rows, [&](int64_t row) {
    const std::string text = text_at(column, row);
    return text.empty() || categories.find_category(text, encoding) >= 0;
  });
  return rows;
}

Tensor encode_labels(const Encoding& encoding, const Examples& raw) {
  const Column& column = column_of(*raw.table, Feature{.name = encoding.label_column});
  const Rows rows = raw.rows.values<int64_t>();
  if (encoding.label == Encoding::Label::kCharacters) {
    return encode_characters(encoding, column, rows, -1);
  }
  const bool regression = encoding.label == Encoding::Label::kNumber;
  Tensor y = Tensor::zeros(regression ? DType::kFloat32 : DType::kInt32, {raw.table->size()});
  const auto classes = static_cast<double>(encoding.classes.size());
  // Made only if it is needed: a lazy source comes here for every client.
  std::optional<Index> names;
  for (const int64_t row : rows) {
    if (encoding.label == Encoding::Label::kIndex && column.values.dtype() != DType::kString) {
      double number = 0;
      numbers_at(column, row, {&number, 1});
      if (number >= 0 && number < classes && number == std::floor(number)) {
        y.mutable_data<int32_t>()[row] = static_cast<int32_t>(number);
        continue;
      }
    }
    const std::string text = text_at(column, row);
    if (lacks_label(encoding, text)) {
      throw ValueError("{}: the label is missing{}; fill it in, or set `missing` to \"drop\"",
                       column.place(row), text.empty() ? "" : " (" + quote_cell(text) + ")");
    }
    if (!regression) {
      if (!names) names.emplace(encoding.classes);
      y.mutable_data<int32_t>()[row] = class_of(encoding, *names, text, column, row);
    } else if (const std::optional<double> number = parse_number(text)) {
      y.mutable_data<float>()[row] = narrow(*number, column, row);
    } else {
      throw ValueError("{}: a regression needs a number as its label, got {}", column.place(row),
                       quote_cell(text));
    }
  }
  return y;
}

}  // namespace internal

const std::vector<std::string>& missing_rule_names() {
  static const std::vector<std::string> names = {"error", "drop", "zero", "mean", "median"};
  return names;
}

int64_t Feature::width() const {
  return kind == Kind::kCategory ? std::ssize(categories) : shape.elements();
}

Type Encoding::batch_type() const {
  const bool is_text = features.at(0).kind == Feature::Kind::kCharacters;
  const Shape batch = Shape{kUnknown}.concat(shape);
  std::vector<Field> fields = {
      {"x", inputs ? inputs->type : Type::tensor(is_text ? DType::kInt32 : DType::kFloat32, batch)},
      {"y", targets ? targets->type
                    : Type::tensor(label == Label::kNumber ? DType::kFloat32 : DType::kInt32,
                                   label == Label::kCharacters ? batch : Shape{kUnknown})}};
  if (!weight_column.empty()) fields.push_back({"w", Type::tensor(DType::kFloat32, {kUnknown})});
  return internal::padded_type(Type::structure(std::move(fields)), tokens);
}

std::vector<std::string> Encoding::label_columns() const {
  return targets ? targets->all_columns() : std::vector{label_column};
}

Examples encode(const Encoding& encoding, const Examples& raw, bool with_labels) {
  int64_t width = 0;
  for (const Feature& feature : encoding.features) width += feature.width();
  if (encoding.features.empty() || width != encoding.shape.elements()) {
    throw ValueError("the encoding's features make {} numbers, which do not fill its shape {}",
                     width, encoding.shape);
  }
  Type type = encoding.batch_type();
  if (!with_labels) type = Type::structure({type.fields().front()});
  std::vector<Column> columns;
  const Examples stored = internal::with_packed_columns(encoding, raw);
  internal::add_inputs(encoding, stored, columns);
  if (with_labels) internal::add_labels(encoding, stored, columns);
  if (type.size() == 3) {
    const Column* weights = internal::find_weights(encoding, *raw.table);
    columns.push_back({"w", weights != nullptr
                                ? internal::take_weights(*weights, raw.rows.values<int64_t>())
                                : Tensor::full(DType::kFloat32, {raw.table->size()}, 1)});
  }
  std::vector<std::string> paths = leaf_paths(type);
  for (size_t index = 0; index < paths.size(); ++index)
    columns[index].name = std::move(paths[index]);
  return internal::with_rules(encoding.tokens,
                              {std::make_shared<const Table>(std::move(columns), type), raw.rows});
}

}  // namespace hansa::data
