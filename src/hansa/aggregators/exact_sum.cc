#include "hansa/aggregators/exact_sum.h"

#include "hansa/aggregators/parts.h"
#include "hansa/local/arithmetic.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators::internal {
namespace {

/// An integer travels as an int64. One of 64 bits takes a float64 along, whose sum is inexact, but
/// by far less than a wrap would be.
Symbols with_room(const Symbol& x) {
  if (!is_integer(x.dtype())) return x;
  if (size_of(x.dtype()) < sizeof(int64_t)) return cast(x, DType::kInt64);
  return Symbols::tuple({x, cast(x, DType::kFloat64)});
}

Symbol narrowed(const Symbols& total, DType dtype) {
  if (!is_integer(dtype)) return total;
  const std::vector<Symbol> parts = total.leaves();
  const Symbol result = cast(parts[0], dtype);
  const Symbol& whole = parts.back();
  const Symbol again = cast(result, whole.dtype());
  return hansa::internal::only_if(
      total.is_struct() ? abs(again - whole) < 0x1p63 : equal(again, whole), result,
      fmt::format("a sum would wrap in {}, so sum a wider dtype; the total is", dtype), {whole});
}

}  // namespace

Traced exact_sum(const Traced& value) {
  const Type& type = value.type().member();
  const std::vector<Type> leaves = type.leaves();
  if (std::ranges::none_of(leaves, is_integer, &Type::dtype)) return federated_sum(value);
  const Traced sent = map_local({value}, [](const Symbols& mine) {
    std::vector<Symbols> each;
    for (const Symbol& x : mine.leaves()) each.push_back(with_room(x));
    return Symbols::tuple(each);
  });
  return map_local({federated_sum(sent)}, [&](const Symbols& totals) {
    std::vector<Symbol> each;
    each.reserve(leaves.size());
    for (const Type& leaf : leaves) each.push_back(narrowed(totals[each.size()], leaf.dtype()));
    return Symbols::from_leaves(each, type);
  });
}

}  // namespace hansa::aggregators::internal
