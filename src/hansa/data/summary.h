// What a federation holds, for people and for programs.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>

#include "hansa/data/federation.h"

namespace hansa::data {

/// How often each class is a label, by the class's number. Empty for a regression.
using LabelCounts = std::map<int32_t, int64_t>;

/// For encoded examples. Each label of a sequence counts, but not its padding. It is empty unless
/// `y` is one tensor of integers.
LabelCounts count_labels(const Examples& examples);

// Both read every client once, and write nothing if one cannot be read.

/// A short description, with the first few clients.
void write_summary(const Federation& federation, std::ostream& out);

/// `clients`, `examples`, `labels` and `per_client` for the training split, and more that
/// docs/data.md lists.
void write_summary_json(const Federation& federation, std::ostream& out);

}  // namespace hansa::data
