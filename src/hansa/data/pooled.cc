#include "hansa/data/pooled.h"

#include <algorithm>
#include <vector>

#include "hansa/base/interrupt.h"

namespace hansa::data {

Examples pooled(const ClientData& clients) {
  std::vector<Examples> parts;
  parts.reserve(clients.size());
  for (size_t client = 0; client < clients.size(); ++client) {
    check_interruption();
    parts.push_back(clients.load(client));
  }
  const auto is_apart = [&](const Examples& part) { return part.table != parts.front().table; };
  if (parts.empty() || std::ranges::any_of(parts, is_apart))
    return all_examples(concatenate(parts));
  std::vector<int64_t> rows;
  for (const Examples& part : parts) {
    const std::span own = part.rows.values<int64_t>();
    rows.insert(rows.end(), own.begin(), own.end());
  }
  return {parts.front().table, Tensor::vector(rows)};
}

}  // namespace hansa::data
