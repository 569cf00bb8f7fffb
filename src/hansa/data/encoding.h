// How a file's columns become the `x` and `y` that a model sees. It is declared, or learnt from
// the training data, and kept beside the model, so that new examples are encoded as those were.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/data/fields.h"
#include "hansa/data/table.h"
#include "hansa/data/token_rules.h"

namespace hansa::data {

/// The rule for a cell without a value. Under the last three, a missing category is all zeros, and
/// a missing label is an error.
enum class Missing { kError, kDrop, kZero, kMean, kMedian };

/// The rules' names in experiment files, in their order.
const std::vector<std::string>& missing_rule_names();

struct Feature {
  enum class Kind {
    kNumbers,
    /// One-hot.
    kCategory,
    /// A string, as its characters' numbers in `Encoding::classes`. It is the only feature.
    kCharacters,
    /// Taken as it is, in the dtype of its input. It is only for `Encoding::inputs`.
    kStored
  };

  std::string name;
  Kind kind = Kind::kNumbers;
  /// Of one example's numbers or characters.
  Shape shape;
  /// A number becomes `(number / divisor - mean) / deviation`, and a missing one has `fill` in
  /// place of the quotient. Each list is empty, or has an entry per position of the shape's last
  /// axis.
  double divisor = 1;
  std::vector<double> fill;
  std::vector<double> mean;
  std::vector<double> deviation;
  std::vector<std::string> categories;

  /// The elements of `x` that it takes.
  int64_t width() const;
  bool operator==(const Feature&) const = default;
};

struct Encoding {
  enum class Label {
    /// The target of a regression.
    kNumber,
    /// A class's number.
    kIndex,
    /// A class's name.
    kName,
    /// A string with the next character for each of the feature's.
    kCharacters,
    /// Taken as they are, as `targets` says.
    kStored
  };

  /// Unless there are `inputs`, `x` is these, one after another, in `shape`.
  std::vector<Feature> features;
  Shape shape;
  /// With `targets`, the first of their columns.
  std::string label_column;
  Label label = Label::kIndex;
  /// The name of each class, by number. For text, it is the vocabulary.
  std::vector<std::string> classes;
  Missing missing = Missing::kError;
  /// Whether a category that training did not see is all zeros, rather than an error.
  bool ignore_unknown = false;
  /// Whether a value that is not listed stands for the only listed one that is the same number, or
  /// that differs from it in no more than letter case, Unicode form and a final full stop.
  bool any_spelling = false;
  /// If set, the type of a batch's `x`. Its columns are the features, in order, and `shape` has one
  /// axis for all their values.
  std::optional<Grouping> inputs;
  /// If set, the type of a batch's `y`, and its columns.
  std::optional<Grouping> targets;
  /// If it is not empty, a batch has a third field, `w`.
  std::string weight_column;
  /// The model's. One of `inputs` or `targets` that is a string, and has a padding here, is a
  /// sequence of any length.
  TokenRules tokens;

  /// Such as `<x=float32[?,4],y=int32[?]>`.
  Type batch_type() const;
  /// The columns of `y`.
  std::vector<std::string> label_columns() const;
  bool operator==(const Encoding&) const = default;
};

/// The same examples, with the same row numbers, in a table of the encoding's `batch_type`, or of
/// `<x>` if not `with_labels`. Without their column, the weights are ones. The table's other rows
/// are not to be used. Throws a `ValueError`, which says where, for a column that is absent or of
/// another kind or shape, and for a value that cannot be encoded.
Examples encode(const Encoding& encoding, const Examples& raw, bool with_labels = true);

/// JSON with a format version. Numbers are kept exactly.
std::string to_json(const Encoding& encoding);
/// Throws a `ValueError` for text that is damaged, or from a newer version.
Encoding parse_encoding(std::string_view json);

namespace internal {

/// The column of that name, in any letter case. Throws a `ValueError` that names the table's
/// origin.
const Column& column_of(const Table& table, std::string_view name);
/// Whether a label, as text, stands for none.
bool lacks_label(const Encoding& encoding, std::string_view text);
/// The examples that have a value for every feature and, if `with_labels`, a label.
Examples complete_examples(const Encoding& encoding, const Examples& raw, bool with_labels = true);
/// The examples whose label, or whose text, the encoding can take, or is missing.
Examples listed_examples(const Encoding& encoding, const Examples& raw);
/// The rows in which the feature has a value that is none of its categories.
std::vector<int64_t> unlisted_rows(const Encoding& encoding, const Feature& feature,
                                   const Examples& raw);
/// The `y` of `encode`.
Tensor encode_labels(const Encoding& encoding, const Examples& raw);
/// A numeric feature's values in a row, divided by its divisor. NaN stands for a missing one.
void read_feature(const Feature& feature, const Column& column, int64_t row,
                  std::span<double> numbers);
/// The feature's column, checked against it.
const Column& column_of(const Table& table, const Feature& feature);

}  // namespace internal
}  // namespace hansa::data
