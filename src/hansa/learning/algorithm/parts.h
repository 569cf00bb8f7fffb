// What a fold carries and a client returns: weights, tensors, and tuples and vectors of those.
#pragma once

#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "hansa/learning/algorithm/weights.h"

namespace hansa::algorithm {

using Part = std::variant<Symbols, Weights>;
using Parts = std::vector<Part>;

namespace internal {

template <typename T>
inline constexpr bool kIsTuple = false;
template <typename... Ts>
inline constexpr bool kIsTuple<std::tuple<Ts...>> = true;
template <typename T>
inline constexpr bool kIsVector = false;
template <typename T>
inline constexpr bool kIsVector<std::vector<T>> = true;

/// The structure of `value`, around what `fn` makes of each of its parts, in order.
template <typename T, typename Fn>
auto map_parts(const T& value, Fn& fn) {
  if constexpr (kIsTuple<T>) {
    // Braces fix the order of the calls.
    return std::apply(
        [&](const auto&... each) {
          return std::tuple<decltype(map_parts(each, fn))...>{map_parts(each, fn)...};
        },
        value);
  } else if constexpr (kIsVector<T>) {
    std::vector<decltype(map_parts(value[0], fn))> results;
    results.reserve(value.size());
    for (const auto& each : value) results.push_back(map_parts(each, fn));
    return results;
  } else {
    return fn(value);
  }
}

template <typename T>
Parts parts_of(const T& value) {
  Parts parts;
  auto add = [&](const auto& each) {
    parts.emplace_back(each);
    return parts.size();
  };
  map_parts(value, add);
  return parts;
}

/// `T` is `Weights`, `Symbols` or `Symbol`.
template <typename T>
T part_as(const Part& part) {
  return std::get<std::conditional_t<std::is_same_v<T, Weights>, Weights, Symbols>>(part);
}

template <typename T>
T from_parts(const T& like, const Parts& parts) {
  size_t next = 0;
  auto take = [&]<typename One>(const One&) { return part_as<One>(parts.at(next++)); };
  return map_parts(like, take);
}

}  // namespace internal

}  // namespace hansa::algorithm
