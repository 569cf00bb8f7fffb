#include "hansa/ops/builtin.h"

#include "hansa/ops/families.h"

// A family is one file, `NAME_ops.cc`, that defines `register_NAME_ops`, and one line here.
#define HANSA_OP_FAMILIES(FAMILY) \
  FAMILY(activation)              \
  FAMILY(arithmetic)              \
  FAMILY(attention)               \
  FAMILY(batch_matmul)            \
  FAMILY(batch_norm)              \
  FAMILY(bitwise)                 \
  FAMILY(check)                   \
  FAMILY(comparison)              \
  FAMILY(complex)                 \
  FAMILY(control)                 \
  FAMILY(conv)                    \
  FAMILY(dataset)                 \
  FAMILY(dataset_batch)           \
  FAMILY(dataset_function)        \
  FAMILY(dataset_order)           \
  FAMILY(depthwise)               \
  FAMILY(diagonal)                \
  FAMILY(einsum)                  \
  FAMILY(fill)                    \
  FAMILY(gate)                    \
  FAMILY(gather)                  \
  FAMILY(gru)                     \
  FAMILY(hash)                    \
  FAMILY(index)                   \
  FAMILY(iterator)                \
  FAMILY(layout)                  \
  FAMILY(list)                    \
  FAMILY(loss)                    \
  FAMILY(lstm)                    \
  FAMILY(matmul)                  \
  FAMILY(optimizer)               \
  FAMILY(pad)                     \
  FAMILY(partition)               \
  FAMILY(plumbing)                \
  FAMILY(pool)                    \
  FAMILY(loader)                  \
  FAMILY(privacy)                 \
  FAMILY(qr)                      \
  FAMILY(ragged)                  \
  FAMILY(random)                  \
  FAMILY(ranking)                 \
  FAMILY(reduction)               \
  FAMILY(regex)                   \
  FAMILY(rounding)                \
  FAMILY(row_norm)                \
  FAMILY(group_norm)              \
  FAMILY(scan)                    \
  FAMILY(scatter)                 \
  FAMILY(scatter_variable)        \
  FAMILY(search)                  \
  FAMILY(segment)                 \
  FAMILY(select)                  \
  FAMILY(shape)                   \
  FAMILY(sketch)                  \
  FAMILY(slice)                   \
  FAMILY(softmax)                 \
  FAMILY(sparse)                  \
  FAMILY(special)                 \
  FAMILY(split)                   \
  FAMILY(string)                  \
  FAMILY(switch)                  \
  FAMILY(table)                   \
  FAMILY(tensor_array)            \
  FAMILY(text_number)             \
  FAMILY(tokenize)                \
  FAMILY(trigonometric)           \
  FAMILY(unary)                   \
  FAMILY(variable)

namespace hansa {

namespace internal {
#define HANSA_DECLARE(name) void register_##name##_ops(OpRegistry& ops);
HANSA_OP_FAMILIES(HANSA_DECLARE)
#undef HANSA_DECLARE

std::span<const OpFamily> op_families() {
#define HANSA_LIST(name) {#name, register_##name##_ops},
  static constexpr OpFamily kFamilies[] = {HANSA_OP_FAMILIES(HANSA_LIST)};
#undef HANSA_LIST
  return kFamilies;
}
}  // namespace internal

const OpRegistry& builtin_ops() {
  static const OpRegistry registry = [] {
    OpRegistry ops;
    for (const internal::OpFamily& family : internal::op_families()) family.add_to(ops);
    return ops;
  }();
  return registry;
}

}  // namespace hansa
