// Internal. Holds examples to a model's `TokenRules`, and has their sequences padded by them.
//
// Until then, a tensor of packed sequences (packed.h) is one string for each example, and so it is
// in an encoding's `inputs` and `targets`.
#pragma once

#include <string>

#include "hansa/data/federation.h"

namespace hansa::data::internal {

/// Examples that break a rule.
class TokenError : public ValueError {
 public:
  TokenError(const std::string& message, std::string told)
      : ValueError("{}", message), kind(std::move(told)) {}

  /// Which rule it is, in words that have no place, value or length from the data.
  std::string kind;
};

/// The batch that `stored` makes once its packed sequences are padded.
Type padded_type(const Type& stored, const TokenRules& rules);

/// Throws a `ValueError`, which says why, unless the model can take padding.
void check_pads(const TokenRules& rules);

/// `raw`, with those columns packed that the encoding has as sequences. Throws a `TokenError` for a
/// packed column that it has not.
Examples with_packed_columns(const Encoding& encoding, const Examples& raw);

/// Encoded examples, whose sequences now have their padding. Throws a `TokenError`, with the place,
/// for one that breaks a rule.
Examples with_rules(const TokenRules& rules, const Examples& encoded);
/// The same for clients, which may be null. It reads each one now.
ClientDataPtr with_rules(const TokenRules& rules, const ClientDataPtr& encoded);

/// Gives an encoding the rules of the request's model, in its own tensors' order.
void adopt_rules(Encoding& encoding, const DataRequest& request);

}  // namespace hansa::data::internal
