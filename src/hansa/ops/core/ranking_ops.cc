// The op that reads the areas under two curves from the counts of `ranking.h`.
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>

#include "hansa/ops/ranking.h"
#include "hansa/ops/ranking_layout.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

struct Group {
  double size() const { return negatives + positives; }

  double negatives = 0;
  double positives = 0;
};

/// 1 + 1/2 + ... + 1/n, less a constant, to about 1e-5.
double harmonic(double n) {
  const double x = n + 4.5;
  return std::log(x) + 1 / (24 * x * x) - 1 / (n + 1) - 1 / (n + 2) - 1 / (n + 3) - 1 / (n + 4);
}

/// Takes groups of scores from the highest to the lowest.
class Curves {
 public:
  /// Unless the group's scores are equal, it counts as the mean of all its orders.
  void add(const Group& group, bool is_tied) {
    if (group.size() == 0) return;
    ordered_pairs_ += group.negatives * (seen_.positives + group.positives / 2);
    if (group.positives > 0) {
      const double at_end = (seen_.positives + group.positives) / (seen_.size() + group.size());
      precisions_ += group.positives * (is_tied || group.size() < 2 ? at_end : shuffled(group));
    }
    seen_ = {seen_.negatives + group.negatives, seen_.positives + group.positives};
  }

  double roc() const {
    const double pairs = seen_.positives * seen_.negatives;
    return pairs > 0 ? ordered_pairs_ / pairs : kUndefined;
  }
  double average_precision() const {
    return seen_.positives > 0 ? precisions_ / seen_.positives : kUndefined;
  }

 private:
  /// The expected precision at a positive. Each place before it has another with the chance `rate`.
  double shuffled(const Group& group) const {
    const double rate = std::max(group.positives - 1, 0.0) / (group.size() - 1);
    const double ranks = harmonic(seen_.size() + group.size()) - harmonic(seen_.size());
    return rate + (seen_.positives + 1 - rate * (seen_.size() + 1)) * ranks / group.size();
  }

  Group seen_;
  double ordered_pairs_ = 0;
  double precisions_ = 0;
};

/// Items, each with how often it was counted.
using Items = std::vector<std::pair<uint64_t, uint64_t>>;

/// Takes out, again and again, an item that has a slot to itself. Nothing, if some are left.
std::optional<Items> read_slots(const RankingLayout& layout, const int64_t* words) {
  using Slot = std::array<uint64_t, 3>;
  std::vector<Slot> slots(kSlotHashes.size() * layout.slots);
  for (Slot& slot : slots) {
    std::copy_n(words, slot.size(), slot.begin());
    words += slot.size();
  }
  std::vector<size_t> pending(slots.size());
  std::iota(pending.begin(), pending.end(), size_t{0});
  Items items;
  while (!pending.empty() && items.size() < slots.size()) {
    const auto [count, sum, check] = slots[pending.back()];
    pending.pop_back();
    if (count == 0 || sum % count != 0 || (sum / count) >> kItemBits != 0) continue;
    const auto item = static_cast<int64_t>(sum / count);
    if (check != count * kCheckHash(item)) continue;
    items.emplace_back(item, count);
    for (size_t table = 0; table < kSlotHashes.size(); ++table) {
      pending.push_back(table * layout.slots + kSlotHashes[table](item) % layout.slots);
      Slot& slot = slots[pending.back()];
      slot = {slot[0] - count, slot[1] - sum, slot[2] - check};
    }
  }
  if (std::ranges::any_of(slots, [](const Slot& slot) { return slot != Slot{}; }))
    return std::nullopt;
  return items;
}

Curves curves_of(Items items) {
  std::ranges::sort(items, std::greater());
  Curves curves;
  Group tie;
  for (size_t index = 0; index < items.size(); ++index) {
    const auto [item, count] = items[index];
    (item % 2 == 1 ? tie.positives : tie.negatives) += static_cast<double>(count);
    if (index + 1 == items.size() || items[index + 1].first / 2 != item / 2)
      curves.add(std::exchange(tie, {}), true);
  }
  return curves;
}

/// Takes the same amount from each count, as far as it goes, so that they add up to `total`. Scores
/// of other bins fall evenly on the cells, so this leaves a tie whole, where scaling would not.
void level_down(std::vector<Group>& cells, double Group::*count, double total) {
  std::vector<double> sorted;
  sorted.reserve(cells.size());
  for (const Group& cell : cells) sorted.push_back(cell.*count);
  std::ranges::sort(sorted, std::greater());
  double sum = 0;
  double amount = 0;
  for (size_t index = 0; index < sorted.size(); ++index) {
    sum += sorted[index];
    amount = std::max(amount, (sum - total) / static_cast<double>(index + 1));
  }
  for (Group& cell : cells) cell.*count = std::max(cell.*count - amount, 0.0);
}

/// Goes down from each bin of the first histogram, as far as the finer ones tell of it.
class BinReader {
 public:
  BinReader(const RankingLayout& layout, const int64_t* words) : layout_(layout), words_(words) {}

  Curves read() {
    for (int64_t bin = layout_.cells - 1; bin >= 0; --bin) visit(0, bin, cell(0, bin));
    return curves_;
  }

 private:
  /// A bin is split only if it has this share of all that its finer cells hold.
  static constexpr double kLeastShare = 15.0 / 16;

  Group cell(size_t level, int64_t bin) const {
    const int64_t half = layout_.cells / 2;
    const int64_t sign = bin >> (31 - layout_.shifts[level]);
    const int64_t* pair =
        words_ + 2 * (level * layout_.cells + sign * half + bin % layout_.periods[level]);
    return {static_cast<double>(pair[0]), static_cast<double>(pair[1])};
  }

  void visit(size_t level, int64_t bin, const Group& group) {
    const bool is_finest = level + 1 == layout_.shifts.size();
    if (is_finest || group.positives == 0) return curves_.add(group, is_finest);
    const int64_t parts = int64_t{1} << (layout_.shifts[level] - layout_.shifts[level + 1]);
    std::vector<Group> finer;
    finer.reserve(parts);
    double all = 0;
    for (int64_t part = 0; part < parts; ++part) {
      finer.push_back(cell(level + 1, bin * parts + part));
      all += finer.back().size();
    }
    // Counts of real scores allow at most one split for each cell; others must not take for ever.
    if (group.size() < kLeastShare * all || ++splits_ > layout_.cells * std::ssize(layout_.shifts))
      return curves_.add(group, false);
    level_down(finer, &Group::negatives, group.negatives);
    level_down(finer, &Group::positives, group.positives);
    for (int64_t part = parts - 1; part >= 0; --part)
      visit(level + 1, bin * parts + part, finer[part]);
  }

  const RankingLayout& layout_;
  const int64_t* words_;
  Curves curves_;
  int64_t splits_ = 0;
};

RankingLayout layout_of(const OpCall& call) {
  const auto columns = call.attr<int64_t>("columns");
  if (columns < 1 || columns > kMostRankedColumns)
    throw ValueError("columns: expected from 1 to {}, got {}", kMostRankedColumns, columns);
  return RankingLayout(columns);
}

void infer_areas(const OpCall& call) {
  const RankingLayout layout = layout_of(call);
  if (!call.shape(0).merge(layout.slots_shape()) || !call.shape(1).merge(layout.bins_shape())) {
    throw ValueError("the counts of {} columns have the shapes {} and {}, got {} and {}",
                     layout.columns, layout.slots_shape(), layout.bins_shape(), call.shape(0),
                     call.shape(1));
  }
  call.outputs[0].shape = call.outputs[1].shape = {layout.columns};
}

Kernel prepare_areas(const OpCall& call) {
  return {[layout = layout_of(call)](const KernelContext& c) {
    for (int64_t column = 0; column < layout.columns; ++column) {
      const auto own = [&](size_t input) {
        return c.in<int64_t>(input) + c.input(input).size() / layout.columns * column;
      };
      std::optional<Items> items = read_slots(layout, own(0));
      const Curves curves = items ? curves_of(*std::move(items)) : BinReader(layout, own(1)).read();
      c.out<double>(0)[column] = curves.roc();
      c.out<double>(1)[column] = curves.average_precision();
    }
  }};
}

}  // namespace

void register_ranking_ops(OpRegistry& ops) {
  ops.add(
      "HansaCurveAreas(slots: int64, bins: int64) -> (roc: float64, average_precision: float64)",
      {.infer = infer_areas, .prepare = prepare_areas});
}

}  // namespace hansa::internal
