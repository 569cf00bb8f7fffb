// What a model asks of the tensors of its batches: the range of ids and labels, the longest
// sequence, and how sequences of different lengths may share a batch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa::data {

/// Of one tensor.
struct TokenRule {
  /// Its values are from 0 and below this, or else `ignored`.
  std::optional<int64_t> count;
  std::optional<int64_t> ignored;
  /// Of its second axis.
  std::optional<int64_t> longest;
  /// If set, it is a matrix of `dtype` whose rows may be filled up with this, which changes no
  /// result.
  std::optional<double> padding;
  DType dtype = DType::kInvalid;
  /// The tensors of one group have one length in an example.
  std::optional<int64_t> group;

  bool operator==(const TokenRule&) const = default;
};

struct TokenRules {
  /// Empty, or one for each tensor of `x` and then of `y`.
  std::vector<TokenRule> tensors;
  /// Why none has a `padding`, although lengths may vary from batch to batch.
  std::string hindrance;

  bool pads() const;
  bool operator==(const TokenRules&) const = default;
};

std::string to_json(const TokenRules& rules);
/// Throws a `ValueError` for text that is damaged.
TokenRules parse_token_rules(std::string_view json);

}  // namespace hansa::data
