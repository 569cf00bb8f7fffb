// Internal. A model's outputs as the cells of `hansa predict`.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/data/encoding.h"
#include "hansa/types/value.h"

namespace hansa::program {

/// The cells of one example, each with its column's name.
using Cells = std::vector<std::pair<std::string, std::string>>;

struct OutputReading {
  /// Each output is the logit of a label's being 1.
  bool is_binary = false;
  /// The experiment's word on outputs that have their labels' shape, and of which the model says
  /// nothing: they are probabilities of a label's being 1, or else its logits. Without it they are
  /// plain numbers.
  std::optional<bool> are_probabilities;
  bool every_class = false;
};

/// Of one batch.
class Predictions {
 public:
  /// `outputs` are as `fit_model` gives them. Of `labels`, only the types and a text's padding
  /// count. It refers to `encoding`.
  Predictions(const Value& outputs, const Value& labels, const data::Encoding& encoding,
              const OutputReading& reading);

  /// A logit may be minus infinity, for a class that is masked, as long as another is not.
  bool is_usable(int64_t row) const;
  Cells cells(int64_t row) const;

 private:
  struct Output {
    enum class Kind { kNumbers, kBinary, kClasses, kText };

    Kind kind = Kind::kNumbers;
    /// For `kClasses` and `kText`, the last axis is the class.
    Tensor values;
    /// What follows "prediction" in the name of each column.
    std::vector<std::string> suffixes;
  };

  void add_cells(const Output& output, int64_t row, Cells& cells) const;

  const data::Encoding& encoding_;
  OutputReading reading_;
  Value labels_;
  std::vector<Output> outputs_;
};

}  // namespace hansa::program
