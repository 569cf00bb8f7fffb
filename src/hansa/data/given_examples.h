// Examples that a program holds as tensors, in any structure, rather than as a file's columns.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hansa/data/federation.h"

namespace hansa::data {

/// Each value is `<x,y>` or `<x,y,w>`, whose tensors have a row for each example.
struct GivenExamples {
  /// For messages, such as "data" or "test".
  std::string origin;
  /// One for each of `values`. If there are none, there is one value, which belongs to no client.
  std::vector<std::string> ids;
  std::vector<Value> values;
};

/// Examples of one batch type, in one tensor for each of its fields.
class PooledExamples {
 public:
  /// Clients are sorted by id, as those of a file's column are. With `model_batch`, the examples
  /// get its structure and its dtypes. Throws a `ValueError` that names the client, the field and
  /// both shapes, for examples that do not fit the model or each other. It shows none of their
  /// values.
  ///
  /// Where the model takes a matrix whose rows may have any length, a tensor may be packed
  /// (packed.h), and clients may differ in that length. All such matrices are then held packed.
  explicit PooledExamples(const GivenExamples& given, const std::optional<Type>& model_batch = {});

  /// As test examples for clients of exactly this type. Weights that they lack are ones.
  PooledExamples like(const Type& batch_type) const;
  /// With those matrices packed, even if their rows have one length.
  PooledExamples packed(const Type& model_batch) const;
  bool has_packed() const;
  /// Views of these examples.
  GivenExamples given() const;

  const Type& batch_type() const { return table_->batch_type(); }
  /// As a file would hold them, in their `usual_columns`, or else in their own structure.
  RawSplit split(bool as_columns) const;

 private:
  PooledExamples(const GivenExamples& given, const std::optional<Type>& wanted, bool exactly,
                 bool packs = false);

  std::string origin_;
  std::vector<std::string> ids_;
  /// Where each client's rows begin, and last where they all end.
  std::vector<int64_t> bounds_;
  TablePtr table_;
};

/// Nothing is held out. If the request has the model's batch, the examples are taken as they are;
/// otherwise they are encoded as those of an npz file would be.
Federation federate(const PooledExamples& train, const std::optional<PooledExamples>& test,
                    const DataRequest& request);

/// Holds clients of a federation out, as `federate` would have. Throws a `ValueError` if it has
/// some already, or if its encoding has figures from them.
void hold_out_validation(Federation& federation, const Preparation& preparation, uint64_t seed);

/// Puts `test`, which is encoded already, in the place of the federation's own test examples.
void replace_test(Federation& federation, const PooledExamples& test, const DataRequest& request);

}  // namespace hansa::data
