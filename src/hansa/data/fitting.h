// Internal. Learns an `Encoding` from examples, in passes that hold one client at a time.
#pragma once

#include <functional>

#include "hansa/data/federation.h"

namespace hansa::data::internal {

/// Calls its argument with each part of some examples.
using Pass = std::function<void(const std::function<void(const Examples&)>& visit)>;

/// What the columns' types decide: the features, their kinds and shapes, and the label's column.
/// Its classes and categories are those that `preparation` declares.
Encoding outline_encoding(const RawData& raw, const Preparation& preparation,
                          const DataRequest& request);

/// Adds the classes, the categories and the shape. It makes a pass only if it must, and never if
/// the request `keeps_secrets`.
void fit_vocabulary(Encoding& encoding, const RawData& raw, const Preparation& preparation,
                    const DataRequest& request, const Pass& pass);

/// Throws a `ValueError` if the model has too few outputs for the classes.
void check_model_classes(const Encoding& encoding, const DataRequest& request);

/// Whether the labels are taken to be numbers below the model's count, without reading them.
bool trusts_model(const Encoding& outline, const RawData& raw, const DataRequest& request);

/// Names the classes after the last by their numbers, until there are `count`.
void number_classes(Encoding& encoding, int64_t count);

/// Numbers classes up to the highest label of `examples`, which are not encoded yet.
void add_numbered_classes(Encoding& encoding, const Examples& examples);

/// Adds what stands in for missing numbers, and the means and deviations if `standardize`.
void fit_statistics(Encoding& encoding, bool standardize, const Pass& pass);

/// The name of the label's column among `names`. Throws a `ValueError` if it is not clear.
std::string label_among(const std::vector<std::string>& names, const Roles& roles);

}  // namespace hansa::data::internal
