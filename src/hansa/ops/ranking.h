// Internal. Counts of a fixed shape that add over batches and clients, and from which the order of
// positive and negative scores can be read. docs/metrics.md states their resolution.
//
// A float32 score becomes a 32-bit key in the same order, and is counted twice:
//
//   slots  An invertible Bloom lookup table (Goodrich and Mitzenmacher 2011). It gives back every
//          score with its count, unless there are too many different ones.
//   bins   Histograms of ever finer bins, for when there are. The first covers all keys. Each later
//          one wraps around, so its cells say more about a bin only if that has them to itself.
//
// Model files hold the graph that counts, so another layout needs another name for the op.
#pragma once

#include <cstdint>

#include "hansa/graph/builder.h"

namespace hansa::internal {

struct ScoreCounts {
  Symbol slots;
  Symbol bins;
};

inline constexpr int64_t kMostRankedColumns = 1024;

/// Of no scores. Each of the `columns` is ranked by itself.
ScoreCounts no_scores(const GraphBuilder& graph, int64_t columns);

/// `counts`, with a matrix of float32 scores added where the matrix `counted` is true. `positive`
/// is a boolean matrix too. It adds only TensorFlow's own ops.
ScoreCounts count_scores(const ScoreCounts& counts, const Symbol& scores, const Symbol& positive,
                         const Symbol& counted);

/// Float64 vectors, with an element for each column.
struct CurveAreas {
  /// NaN without both a positive and a negative.
  Symbol roc;
  /// NaN without a positive.
  Symbol average_precision;
};

CurveAreas curve_areas(const ScoreCounts& counts, int64_t columns);

}  // namespace hansa::internal
