#include "hansa/learning/first_naming.h"

#include <charconv>

#include "hansa/learning/constants.h"

namespace hansa::learning {
namespace {

/// From such as "32x3x25:210".
std::optional<Layout> parse_layout(std::string_view text) {
  Layout layout;
  for (char next = 'x'; next == 'x';) {
    int64_t run = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), run);
    text.remove_prefix(end - text.data());
    if (error != std::errc() || run < 0 || text.size() < 2) return std::nullopt;
    layout.runs.push_back(run);
    next = text.front();
    text.remove_prefix(1);
    if (next != 'x' && next != ':') return std::nullopt;
  }
  if (text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
  for (const char digit : text) layout.order.push_back(digit - '0');
  return layout;
}

}  // namespace

std::optional<std::pair<std::string, Tensor>> from_first_naming(const std::string& name,
                                                                const Tensor& stored,
                                                                const WantedShape& wanted) {
  const size_t at = name.rfind('@');
  if (at == std::string::npos) return std::nullopt;
  std::optional<Layout> layout = parse_layout(std::string_view(name).substr(at + 1));
  if (!layout) return std::nullopt;
  layout->shape = stored.shape();
  with_context([&] { return fmt::format("the tensor '{}'", name); },
               [&] { check_layout(*layout, stored.shape()); });
  const std::optional<Shape> shape = wanted(name.substr(0, at));
  if (!shape) return std::nullopt;
  if (shape->elements() != stored.shape().elements()) {
    throw ValueError("the tensor '{}' has the shape {}, which does not fit {}", name,
                     stored.shape(), *shape);
  }
  return std::pair(name.substr(0, at), Constant{stored, *layout, *shape}.shown().reshaped(*shape));
}

}  // namespace hansa::learning
