// Internal. A graph's values while it is turned into StableHLO.
#pragma once

#include <any>
#include <memory>
#include <optional>

#include "hansa/backends/xla/hlo/primitives.h"

namespace hansa::xla {

/// The ops' own shape rules tell how sizes follow from the padding: they are asked at so many trial
/// sizes, and a line is laid through the answers. The first trial has no padding.
inline constexpr size_t kTrials = 5;

struct Facts {
  /// Not valid for a constant, which is written where it is used, nor for an object.
  Val val;
  /// Nothing, a constant, or what it is in each trial if it follows from padded sizes alone.
  std::vector<Tensor> known;
  /// Whether `known` is a polynomial in those sizes, and so a constant if the trials agree.
  bool is_polynomial = false;
  /// If set, it would be known if these arguments were.
  std::optional<std::vector<size_t>> sources;
  /// A variable's handle, a list, an optional or a dataset.
  std::any object;

  bool is_constant() const { return known.size() == 1; }
  const Tensor& in_trial(size_t trial) const { return known[is_constant() ? 0 : trial]; }
};

/// Two are the same value if they are the same pointer.
using Traced = std::shared_ptr<const Facts>;
using Traceds = std::vector<Traced>;

inline Traced traced(Facts facts) { return std::make_shared<const Facts>(std::move(facts)); }
inline Traced traced(Val val) { return traced(Facts{.val = std::move(val)}); }
inline Traced traced(Tensor constant) {
  return traced(Facts{
      .known = {std::move(constant)}, .is_polynomial = true, .sources = std::vector<size_t>()});
}
inline Traced traced_object(std::any object) { return traced(Facts{.object = std::move(object)}); }

template <typename T>
const T& object_of(const Traced& value) {
  const T* object = std::any_cast<T>(&value->object);
  if (object == nullptr) throw Unlowerable("it takes a handle that only the host has");
  return *object;
}

/// With the bounds of its axes. Its dtype is `kInvalid` for an object.
TensorSpec spec_of(const Traced& value);
/// Whether it fits `declared`, however much of it is padding.
bool may_be(const Traced& value, const TensorSpec& declared);

/// Thrown to have the whole function traced again, with these arguments as constants.
struct ValuesWanted : std::exception {
  explicit ValuesWanted(std::vector<size_t> wanted) : arguments(std::move(wanted)) {}
  std::vector<size_t> arguments;
};

/// Throws `ValuesWanted` if that would make the value known, and else `Unlowerable`.
[[noreturn]] void refuse_unknown(const Traced& value);
/// Throws likewise unless it is the same in all trials.
Tensor known_value(const Traced& value);

Shape shape_in_trial(const Builder& builder, const Dims& dims, size_t trial);
/// The sizes that are `in_trial(0)`, `in_trial(1)` and so on.
Dims fit_dims(const Builder& builder, const std::function<Axes(size_t trial)>& in_trial);
/// The sizes that an integer tensor spells.
Dims spelled_dims(const Builder& builder, const Traced& value);

}  // namespace hansa::xla
