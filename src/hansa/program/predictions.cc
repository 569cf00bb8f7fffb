#include "hansa/program/predictions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "hansa/data/cells.h"
#include "hansa/program/fit_model.h"
#include "hansa/run/csv_cells.h"

namespace hansa::program {
namespace {

using data::Encoding;
using Names = std::vector<std::string>;
using Logits = std::span<const float>;

std::string class_name(const Encoding& encoding, size_t number) {
  return number < encoding.classes.size() ? encoding.classes[number] : std::to_string(number);
}

size_t best_class(Logits logits) { return std::ranges::max_element(logits) - logits.begin(); }

std::string probability_cell(double probability) { return fmt::format("{:.6g}", probability); }

/// A class's name, and its probability unless `probabilities` is zero, and every class's if it is
/// two.
void add_class_cells(Logits logits, const Encoding& encoding, const std::string& suffix,
                     int probabilities, Cells& cells) {
  const size_t best = best_class(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - logits[best]);
  const auto probability = [&](size_t number) {
    return probability_cell(std::exp(double{logits[number]} - logits[best]) / total);
  };
  const std::string name =
      encoding.label == Encoding::Label::kIndex ? std::to_string(best) : class_name(encoding, best);
  cells.emplace_back("prediction" + suffix, is_number(name) ? name : text_cell(name));
  if (probabilities > 0) cells.emplace_back("probability" + suffix, probability(best));
  for (size_t number = 0; probabilities > 1 && number < logits.size(); ++number) {
    cells.emplace_back("probability" + suffix + "_" + class_name(encoding, number),
                       probability(number));
  }
}

/// For each output, the index of the tensor of `labels` that it is for, if that can be told.
std::vector<std::optional<size_t>> labels_of(const Type& outputs, const Type& labels) {
  std::vector<std::optional<size_t>> found(outputs.leaf_count());
  try {
    std::ranges::copy(data::match_leaves(labels, outputs, "y"), found.begin());
  } catch (const ValueError&) {
    // A risk for `(time, event)`, say. Its columns are numbered.
  }
  return found;
}

/// What follows "prediction" for each tensor: nothing for a lone one, and else its field.
Names stems_of(const Type& type) {
  if (type.leaf_count() == 1) return {""};
  Names stems = data::leaf_paths(type, ".");
  for (std::string& stem : stems) {
    std::erase(stem, ']');
    std::ranges::replace_if(
        stem, [](char letter) { return letter == '.' || letter == '['; }, '_');
    stem.erase(0, 1);
  }
  return stems;
}

/// `type` without the structs in which `fit_model` says what an output is. `kinds` gains that for
/// each tensor, or an empty name.
Type without_kinds(const Type& type, Names& kinds) {
  if (!type.is_struct()) {
    kinds.emplace_back();
    return type;
  }
  std::vector<Field> fields = type.fields();
  for (const char* kind : {"class logits", "binary logits", "binary probabilities"}) {
    if (fields.size() != 1 || fields[0].name != kind || !fields[0].type.is_tensor()) continue;
    kinds.emplace_back(kind);
    return fields[0].type;
  }
  for (Field& field : fields) field.type = without_kinds(field.type, kinds);
  return Type::structure(std::move(fields));
}

/// Finite even for a probability of 0 or 1.
Tensor log_odds(const Tensor& probabilities) {
  constexpr double kCertain = 1000;
  Tensor logits = probabilities.clone();
  for (float& value : logits.mutable_values<float>()) {
    const double chance = value;
    value =
        static_cast<float>(std::clamp(std::log(chance) - std::log1p(-chance), -kCertain, kCertain));
  }
  return logits;
}

}  // namespace

Predictions::Predictions(const Value& outputs, const Value& labels, const Encoding& encoding,
                         const OutputReading& reading)
    : encoding_(encoding), reading_(reading), labels_(labels) {
  Names kinds;
  const Type type = without_kinds(type_of(outputs), kinds);
  const Type y = encoding.batch_type()["y"];
  const std::vector<Tensor> tensors = flatten(outputs, type_of(outputs));
  const std::vector<std::optional<size_t>> targets = labels_of(type, y);
  const Names stems = stems_of(type);
  for (size_t index = 0; index < tensors.size(); ++index) {
    Output& output = outputs_.emplace_back(Output{.values = tensors[index]});
    const std::optional<size_t> target = targets[index];
    const Type label = target ? y.leaves()[*target] : Type();
    int64_t count = output.values.shape().slice(1).elements();
    if (kinds[index].starts_with("binary")) {
      output.kind = Output::Kind::kBinary;
      if (kinds[index] == "binary probabilities") output.values = log_odds(output.values);
    } else if (kinds[index] == "class logits" ||
               class_axis(output.values.spec(), label) == output.values.rank() - 1) {
      const bool is_text = encoding.label == Encoding::Label::kCharacters;
      output.kind = is_text ? Output::Kind::kText : Output::Kind::kClasses;
      count /= std::max<int64_t>(output.values.shape()[-1], 1);
    } else if (is_floating(output.values.dtype())) {
      const bool is_told =
          reading.are_probabilities && target && count == label.shape().slice(1).elements();
      if (reading.is_binary || is_told) output.kind = Output::Kind::kBinary;
      if (is_told && *reading.are_probabilities) output.values = log_odds(output.values);
    }
    const Names columns = target && encoding.targets ? encoding.targets->columns[*target] : Names();
    for (int64_t at = 0; at < count; ++at) {
      output.suffixes.push_back(count == 1 ? stems[index]
                                : std::ssize(columns) == count
                                    ? "_" + columns[at]
                                    : fmt::format("{}_{}", stems[index], at));
    }
  }
}

bool Predictions::is_usable(int64_t row) const {
  return std::ranges::all_of(outputs_, [&](const Output& output) {
    if (output.values.dtype() != DType::kFloat32) return true;
    const Tensor own = output.values.row(row);
    const Logits values = own.values<float>();
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (output.kind < Output::Kind::kClasses) return std::ranges::all_of(values, is_finite);
    return std::ranges::any_of(values, is_finite) &&
           std::ranges::all_of(values, [](float value) { return value < INFINITY; });
  });
}

Cells Predictions::cells(int64_t row) const {
  Cells cells;
  for (const Output& output : outputs_) add_cells(output, row, cells);
  return cells;
}

void Predictions::add_cells(const Output& output, int64_t row, Cells& cells) const {
  const Names& suffixes = output.suffixes;
  const Tensor own = output.values.row(row);
  if (own.dtype() != DType::kFloat32) {
    const data::Column each{"", own.reshaped({std::ssize(suffixes)})};
    for (size_t at = 0; at < suffixes.size(); ++at)
      cells.emplace_back("prediction" + suffixes[at],
                         data::internal::text_at(each, static_cast<int64_t>(at)));
    return;
  }
  const Logits values = own.values<float>();
  const size_t classes = suffixes.empty() ? 0 : values.size() / suffixes.size();
  const int wanted = reading_.every_class ? 1 : 0;
  std::string text;
  for (size_t at = 0; at < suffixes.size(); ++at) {
    const Logits logits = values.subspan(at * classes, classes);
    if (output.kind == Output::Kind::kText) {
      if (labels_.tensor().data<int32_t>()[row * suffixes.size() + at] < 0) break;
      text += class_name(encoding_, best_class(logits));
    } else if (output.kind == Output::Kind::kClasses) {
      add_class_cells(logits, encoding_, suffixes[at], suffixes.size() == 1 ? 1 + wanted : wanted,
                      cells);
    } else if (output.kind == Output::Kind::kBinary && suffixes.size() == 1) {
      add_class_cells(std::array{0.0F, logits[0]}, encoding_, suffixes[at], 1 + wanted, cells);
    } else if (output.kind == Output::Kind::kBinary) {
      const double chance = 1 / (1 + std::exp(-double{logits[0]}));
      cells.emplace_back("prediction" + suffixes[at], logits[0] > 0 ? "1" : "0");
      cells.emplace_back("probability" + suffixes[at], probability_cell(chance));
    } else {
      cells.emplace_back("prediction" + suffixes[at], number_cell(logits[0]));
    }
  }
  if (output.kind == Output::Kind::kText) cells.emplace_back("prediction", text_cell(text));
}

}  // namespace hansa::program
