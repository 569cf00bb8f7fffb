// Internal. Whether what a site is about to send adds anything to a sum. If it does not, it hides
// nobody, and the sum is in truth one of fewer sites.
#pragma once

#include <optional>
#include <span>

#include "hansa/sites/manifest.h"
#include "hansa/tensor/tensor.h"

namespace hansa::sites {

/// What the parts of a program are for.
struct Purpose {
  /// Whether it has no state to change, so that all it gives is taken as measured.
  bool only_measures = false;
  /// The largest of the aggregations that reach the server's state or, if it only measures, of
  /// those in its first stage. Null if there is none.
  const compiler::Aggregation* main = nullptr;
  /// A client's flag for an update that was not finite, and that the program replaced by zeros.
  std::optional<compiler::ValueId> rejected;
};

/// It refers to `program`.
Purpose purpose_of(const compiler::StagedProgram& program);

/// Whether all elements are the same.
bool is_constant(const Tensor& tensor);

/// Whether the stage has the main aggregation, and `parcels` give it only zeros. The weight of an
/// update does not count, and an update that is one integer throughout is a quantised zero.
bool adds_nothing(const Purpose& purpose, const Manifest& manifest,
                  std::span<const Tensor> parcels);

}  // namespace hansa::sites
