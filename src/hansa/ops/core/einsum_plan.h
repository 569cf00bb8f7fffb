// Internal. Turns a sum of products over labelled axes into copies and one batched product.
#pragma once

#include <map>
#include <vector>

#include "hansa/graph/op.h"

namespace hansa::internal {

/// One number per axis. A label that repeats means the diagonal.
using Labels = std::vector<int>;

struct Contraction {
  /// One or two.
  std::vector<Labels> inputs;
  Labels output;
  std::map<int, int64_t> sizes;
  /// As in `kernels::GemmShape`.
  bool in_bfloat16 = false;

  Shape shape(const Labels& labels) const;
};

/// Of an Einsum whose inputs have ranks. An input has no label for an axis of its ellipsis that has
/// the size 1.
Contraction resolve_einsum(const OpCall& call);

/// Every size is known.
Kernel plan_contraction(DType dtype, Contraction contraction);

}  // namespace hansa::internal
