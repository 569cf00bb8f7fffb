// The structure of a batch, `<x=X,y=Y>` or `<x=X,y=Y,w=float32[?]>`, where X and Y are each a
// tensor or any nested struct of tensors, and how one such structure meets another.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/types/type.h"

namespace hansa::data {

/// The columns that make the tensors of `x`, or of `y`.
struct Grouping {
  /// In `Roles`, only its structure counts.
  Type type;
  /// For each of its tensors, the columns whose values fill it, one after another.
  std::vector<std::vector<std::string>> columns;

  std::vector<std::string> all_columns() const;
  bool operator==(const Grouping&) const = default;
};

/// Where a model's batch has its features, its labels and the examples' weights.
struct BatchFields {
  size_t x = 0;
  size_t y = 1;
  std::optional<size_t> w;
};

/// By the names `x` and `y` if it has both, and else in order. Throws a `TypeError` unless it is a
/// struct of two or three, which holds only tensors whose first axis may have any size.
BatchFields fields_of(const Type& batch);
/// Those fields in order, under the names `x`, `y` and `w`.
Type in_usual_order(const Type& batch);

/// The structure of `type` around other tensors.
Type with_leaves(const Type& type, std::span<const Type> leaves);
/// A name for each tensor, such as "x.image" or "y[1]" under the `root` "x" or "y".
std::vector<std::string> leaf_paths(const Type& type, const std::string& root = "");
/// What a file calls each tensor of a batch in the usual order: by its own name, as "image", or by
/// its place, as "x0". A name that two would share comes after its parents', as in "y_mask".
std::vector<std::string> usual_columns(const Type& batch);

/// For each tensor of `wanted`, the index of the one of `given` that feeds it. Fields are matched
/// by name or, if the two share no name, by place; a struct around one tensor is that tensor.
/// Throws a `ValueError` that names the field, from `root`, and calls the owner of `wanted`
/// `whose`.
std::vector<size_t> match_leaves(const Type& given, const Type& wanted, const std::string& root,
                                 const std::string& whose = "the model's");

enum class Rearrangement { kNone, kAxesOfOne, kChannelsFirst };
/// How one example of shape `given` gets the shape `wanted`, if every axis can keep its meaning.
std::optional<Rearrangement> rearrangement(const Shape& given, const Shape& wanted);

/// Throws a `ValueError` unless the model, which takes `batch`, has a field for weights.
void check_takes_weights(const Type& batch);

}  // namespace hansa::data
