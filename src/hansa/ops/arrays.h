// Rounding, indexing and joining on symbols, in the manner of `ops/math.h`.
#pragma once

#include <cstdint>
#include <vector>

#include "hansa/graph/builder.h"

namespace hansa {

Symbol floor(const Symbol& x);
Symbol ceil(const Symbol& x);
/// Halves go to the even neighbour.
Symbol round(const Symbol& x);
Symbol sign(const Symbol& x);
/// Both round the quotient down, so the remainder has the sign of `b`.
Symbol floor_divide(const Symbol& a, const Symbol& b);
Symbol floor_mod(const Symbol& a, const Symbol& b);

Symbol concat(const std::vector<Symbol>& tensors, int axis = 0);
/// A size of -1 takes the rest of its axis.
Symbol slice(const Symbol& x, const std::vector<int64_t>& begin, const std::vector<int64_t>& sizes);
Symbol gather(const Symbol& x, const Symbol& indices, int axis = 0);
/// Along the first axis.
Symbol cumsum(const Symbol& x);
/// The int32 numbers from 0 up to `count`.
Symbol iota(const Symbol& count);
/// Adds a last axis. An index outside [0, depth) gives a row of zeros.
Symbol one_hot(const Symbol& indices, int64_t depth, DType dtype = DType::kFloat32);

struct TopK {
  Symbol values;
  Symbol indices;
};
/// The largest along the last axis, in falling order. `k` is an int32 scalar.
TopK top_k(const Symbol& x, const Symbol& k);

/// Drawn as `random_uniform` is, so it is not fit for privacy noise.
Symbol random_normal(const Symbol& shape, DType dtype = DType::kFloat32);

}  // namespace hansa
