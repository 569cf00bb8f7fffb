// A fixed number of classes for each client.
#include <algorithm>
#include <numeric>

#include "hansa/data/dealing.h"

namespace hansa::data {
namespace {

using Classes = std::vector<std::vector<int64_t>>;

void check_enough(const Classes& classes, int64_t clients, int64_t each) {
  if (each < 1 || each > std::ssize(classes)) {
    throw ValueError("`labels_per_client` must be from 1 to the number of classes, {}, got {}",
                     classes.size(), each);
  }
  if (clients * each < std::ssize(classes)) {
    throw ValueError(
        "{} clients with {} labels each would leave out some of the {} classes; raise `clients` or "
        "`labels_per_client`",
        clients, each, classes.size());
  }
  int64_t places = 0;
  for (const std::vector<int64_t>& rows : classes) places += std::min(std::ssize(rows), clients);
  if (places < clients * each) {
    throw ValueError(
        "there are too few examples of some classes to give {} clients {} labels each; lower "
        "`clients` or `labels_per_client`",
        clients, each);
  }
}

/// How many clients have each class: as many as have any other, to within one, unless it has too
/// few examples for that.
std::vector<int64_t> count_holders(const Classes& classes, int64_t clients, int64_t places) {
  std::vector<int64_t> holders(classes.size());
  std::vector<size_t> open(classes.size());
  std::iota(open.begin(), open.end(), size_t{0});
  while (places > 0) {
    open.resize(std::min<size_t>(open.size(), places));
    places -= std::ssize(open);
    for (const size_t label : open) ++holders[label];
    std::erase_if(open, [&](size_t label) {
      return holders[label] == std::min(std::ssize(classes[label]), clients);
    });
  }
  return holders;
}

/// Two clients deal anew the classes that only one of them has. `seen` is zeros, and stays so.
void trade(std::span<int32_t> first, std::span<int32_t> second, std::vector<int8_t>& seen,
           Random& random) {
  for (const std::span hand : {first, second}) {
    for (const int32_t label : hand) ++seen[label];
  }
  std::vector<int32_t*> loose;
  for (const std::span hand : {first, second}) {
    for (int32_t& label : hand) {
      if (seen[label] == 1) loose.push_back(&label);
      seen[label] = 0;
    }
  }
  for (size_t left = loose.size(); left > 1; --left)
    std::swap(*loose[left - 1], *loose[random.below(left)]);
}

/// The first client's classes, then the second's, and so on.
std::vector<int32_t> deal_classes(const std::vector<int64_t>& holders, int64_t clients,
                                  int64_t each, Random& random) {
  std::vector<int32_t> hands(clients * each);
  // Going round the table gives nobody a class twice, but gives neighbours the same ones.
  int64_t dealt = 0;
  for (size_t label = 0; label < holders.size(); ++label) {
    for (const int64_t end = dealt + holders[label]; dealt < end; ++dealt)
      hands[dealt % clients * each + dealt / clients] = static_cast<int32_t>(label);
  }
  // Trades in random pairs mix the hands, and keep all counts (Strona et al. 2014).
  constexpr int kTrades = 8;
  std::vector<int64_t> order(clients);
  std::iota(order.begin(), order.end(), int64_t{0});
  std::vector<int8_t> seen(holders.size());
  const auto hand = [&](int64_t at) { return std::span(hands).subspan(order[at] * each, each); };
  for (int pass = 0; pass < kTrades; ++pass) {
    random.shuffle(std::span(order));
    for (int64_t at = 1; at < clients; at += 2) trade(hand(at - 1), hand(at), seen, random);
  }
  return hands;
}

}  // namespace

Partition partition_labels(std::span<const int32_t> labels, int64_t clients,
                           int64_t labels_per_client, uint64_t key) {
  internal::check_count(clients, "clients");
  Random random(key);
  Classes classes = internal::rows_by_class(labels, random);
  check_enough(classes, clients, labels_per_client);
  random.shuffle(std::span(classes));
  std::vector<int64_t> holders = count_holders(classes, clients, clients * labels_per_client);
  const std::vector<int32_t> hands = deal_classes(holders, clients, labels_per_client, random);
  std::vector<int32_t> owners(labels.size());
  for (int64_t place = 0; place < std::ssize(hands); ++place) {
    std::vector<int64_t>& rows = classes[hands[place]];
    for (int64_t share = std::ssize(rows) / holders[hands[place]]--; share > 0; --share) {
      owners[rows.back()] = static_cast<int32_t>(place / labels_per_client);
      rows.pop_back();
    }
  }
  return internal::shuffled_by_owner(owners, clients, random);
}

}  // namespace hansa::data
