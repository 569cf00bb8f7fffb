// Internal. What the families of string ops share.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "hansa/ops/elementwise.h"

namespace hansa::internal {

/// The kernel that stores `fn` of each string of the first input.
template <typename Fn>
Kernel for_each_string(Fn fn) {
  return {[fn](const KernelContext& c) {
    auto* out = c.out<std::invoke_result_t<Fn, const std::string&>>();
    for (const std::string& text : c.input(0).values<std::string>()) *out++ = fn(text);
  }};
}

/// An op whose output has its first input's shape.
inline OpDef string_op(std::function<Kernel(const OpCall&)> prepare, Attrs defaults = {}) {
  return {
      .defaults = std::move(defaults), .infer = infer_like_input, .prepare = std::move(prepare)};
}

inline constexpr std::string_view kAsciiSpaces = " \t\n\v\f\r";

inline std::string_view strip_spaces(std::string_view text) {
  const size_t first = text.find_first_not_of(kAsciiSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kAsciiSpaces) + 1 - first);
}

}  // namespace hansa::internal
