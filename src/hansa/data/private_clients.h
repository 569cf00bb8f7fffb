// Internal. What keeps the cells of private clients out of an encoding, a test set and messages.
#pragma once

#include "hansa/data/fitting.h"

namespace hansa::data::internal {

/// Throws a `ValueError` that shows the keys to add, if `outline` could only be completed from the
/// clients' cells.
void check_declared(const Encoding& outline, const RawData& raw, const Preparation& preparation,
                    const DataRequest& request, const Pass& pass);

/// Whether `listed_examples` has a list to go by. A label past the model's outputs is a fault.
bool lists_labels(const Encoding& encoding);

/// For a preview: how many values the encoding does not list, and where the first of each kind is.
std::vector<std::string> describe_unlisted(const Encoding& encoding, const Pass& pass);

/// Whether the test examples are a copy of the training ones, or some id is in both sets of
/// clients, which may be null.
bool overlap(const RawData& raw, const ClientDataPtr& test, const ClientDataPtr& train);

/// The same clients, whose errors show no cell. Null stays null.
ClientDataPtr with_hidden_cells(ClientDataPtr clients);

}  // namespace hansa::data::internal
