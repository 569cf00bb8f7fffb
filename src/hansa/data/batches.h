// A client's examples as a lazy sequence of batches.
#pragma once

#include <cstdint>
#include <optional>

#include "hansa/data/table.h"
#include "hansa/tensor/dataset.h"

namespace hansa::data {

/// Random changes to each image of `x`, whose batches are [?,height,width,channels] or, with one
/// or three channels and both sides above four, [?,channels,height,width]. Of several inputs, one
/// must be the images; neither another nor the labels may have two axes, which would not move
/// along.
struct Augmentation {
  /// Pads every side with so many zeros, and crops back to the image's size at a random place.
  int64_t crop = 0;
  /// Flips half of the images left to right.
  bool flip = false;
};

struct Batching {
  /// Zero means all of a client's examples in one batch.
  int64_t batch_size = 1;
  /// Passes over the examples. A batch never spans two, so the last of each may be short.
  int64_t epochs = 1;
  /// Fixes the shuffles, crops and flips. Without it, each call that takes the batches draws its
  /// own from the runtime's seed; outside a call they come from the system.
  std::optional<uint64_t> shuffle_key;
  /// If set, there are exactly so many batches, all full, from as many passes as that takes, and
  /// `epochs` is unused. A client with fewer examples than a batch holds repeats some within it.
  std::optional<int64_t> steps;
  Augmentation augmentation;
  /// Whether each epoch has an order of its own. By default it has if there is a `shuffle_key`, or
  /// if `steps` might otherwise never reach some examples.
  std::optional<bool> shuffle;
  /// If set, only the first so many of those batches come.
  std::optional<int64_t> stop_after;
};

/// A dataset of the table's `batch_type`; it is empty if there are no examples. A batch is a view
/// of the table where its rows are consecutive and need no conversion, and otherwise a copy.
/// Sequences are padded to the batch's longest and, unless all the examples have one length, on to
/// a multiple of 8.
///
/// Throws a `ValueError` for a row that the table does not have, and as `check_batching` does.
DatasetPtr make_batches(Examples examples, const Batching& batching);

/// Throws a `ValueError` for a count out of range, or an augmentation of batches without images.
void check_batching(const Batching& batching, const Type& batch_type);

}  // namespace hansa::data
