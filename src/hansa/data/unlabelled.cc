#include "hansa/data/unlabelled.h"

#include <algorithm>

#include "hansa/base/interrupt.h"
#include "hansa/data/cells.h"
#include "hansa/data/packed.h"

namespace hansa::data::internal {
namespace {

constexpr size_t kMostNamed = 5;

/// The labels are the tensors from `first` on.
bool is_unlabelled(const TokenRules& rules, size_t first, const Examples& examples) {
  std::vector<double> numbers;
  for (const int64_t row : examples.rows.values<int64_t>()) {
    for (size_t leaf = first; leaf < rules.tensors.size(); ++leaf) {
      read_sequence(examples.table->columns()[leaf], row, numbers);
      const auto counts = [&](double label) { return label != rules.tensors[leaf].ignored; };
      if (std::ranges::any_of(numbers, counts)) return false;
    }
  }
  return examples.rows.size() > 0;
}

}  // namespace

std::vector<std::string> describe_unlabelled(const TokenRules& rules,
                                             const ClientDataPtr& clients) {
  if (!clients || rules.tensors.empty()) return {};
  const size_t first = clients->batch_type()["x"].leaf_count();
  for (size_t leaf = first; leaf < rules.tensors.size(); ++leaf) {
    if (!rules.tensors[leaf].ignored) return {};
  }
  size_t count = 0;
  std::string named;
  for (size_t client = 0; client < clients->size(); ++client) {
    check_interruption();
    if (!is_unlabelled(rules, first, clients->load(client)) || ++count > kMostNamed) continue;
    named += (count > 1 ? ", " : "") + quote(clients->id(client));
  }
  if (count == 0) return {};
  return {fmt::format(
      "{} of {} training clients have no label but the ignored {}, so they learn nothing and still "
      "count in the mean: {}{}; leave them out, or check how their labels were masked and cut",
      count, clients->size(), rules.tensors.back().ignored.value_or(0), named,
      count > kMostNamed ? " and others" : "")};
}

}  // namespace hansa::data::internal
