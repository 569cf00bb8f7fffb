#include "hansa/backends/xla/lowerings/lowering.h"

#include <sstream>

// Each is a file of this folder.
#define HANSA_LOWERING_FAMILIES(FAMILY) \
  FAMILY(convolution)                   \
  FAMILY(elementwise)                   \
  FAMILY(index)                         \
  FAMILY(layout)                        \
  FAMILY(lstm)                          \
  FAMILY(matrix)                        \
  FAMILY(normalization)                 \
  FAMILY(optimizer)                     \
  FAMILY(pooling)                       \
  FAMILY(product)                       \
  FAMILY(random)                        \
  FAMILY(reduction)                     \
  FAMILY(search)                        \
  FAMILY(slice)                         \
  FAMILY(transcendental)

namespace hansa::xla {

#define HANSA_DECLARE(name) void add_##name##_lowerings(Lowerings& table);
HANSA_LOWERING_FAMILIES(HANSA_DECLARE)
#undef HANSA_DECLARE

void Lowerings::add(std::string_view ops, const Lowering& lowering) {
  std::istringstream words{std::string(ops)};
  for (std::string name; words >> name;) HANSA_CHECK(by_op_.emplace(name, lowering).second);
}

void Lowerings::add(std::string_view ops, const std::function<Val(Use&)>& lowering) {
  add(ops, Lowering([lowering](Use& use) { return Vals{lowering(use)}; }));
}

const Lowering* Lowerings::find(std::string_view op) const {
  const auto found = by_op_.find(op);
  return found == by_op_.end() ? nullptr : &found->second;
}

const Lowerings& lowerings() {
  static const Lowerings all = [] {
    Lowerings table;
#define HANSA_ADD(name) add_##name##_lowerings(table);
    HANSA_LOWERING_FAMILIES(HANSA_ADD)
#undef HANSA_ADD
    return table;
  }();
  return all;
}

Val derive_key(const Val& key, const Val& label) {
  const auto word = [&](uint64_t value) { return key.builder->constant(Tensor::scalar(value)); };
  const auto scramble = [&](Val x) {
    x = (x ^ (x >> 30)) * word(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * word(0x94d049bb133111eb);
    return x ^ (x >> 31);
  };
  return scramble(scramble(key + word(0x9e3779b97f4a7c15)) + label);
}

Val derive_key(const Val& key, uint64_t label) {
  return derive_key(key, key.builder->constant(Tensor::scalar(label)));
}

}  // namespace hansa::xla
