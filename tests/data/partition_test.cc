#include "hansa/data/partition.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "tests/support/messages.h"

namespace hansa::data {
namespace {

std::vector<int32_t> cycling_labels(int64_t examples, int32_t classes) {
  std::vector<int32_t> labels(examples);
  for (int64_t row = 0; row < examples; ++row) labels[row] = static_cast<int32_t>(row % classes);
  return labels;
}

void expect_each_example_once(const Partition& partition, int64_t examples, size_t clients,
                              size_t most_spread) {
  ASSERT_EQ(partition.clients(), clients);
  std::vector<int64_t> rows;
  std::set<size_t> sizes;
  for (size_t client = 0; client < clients; ++client) {
    const std::vector<int64_t> own = partition.rows_of(client).to_vector<int64_t>();
    rows.insert(rows.end(), own.begin(), own.end());
    sizes.insert(own.size());
  }
  std::sort(rows.begin(), rows.end());
  std::vector<int64_t> expected(examples);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(rows, expected);
  EXPECT_LE(*sizes.rbegin() - *sizes.begin(), most_spread);
}

/// How many examples of each label the client has.
std::map<int32_t, int64_t> counts_of(const Partition& partition, size_t client,
                                     const std::vector<int32_t>& labels) {
  std::map<int32_t, int64_t> counts;
  for (const int64_t row : partition.rows_of(client).to_integers()) ++counts[labels[row]];
  return counts;
}

TEST(PartitionTest, UsesEachExampleOnceWhateverTheCounts) {
  for (const int64_t examples : {0, 1, 5, 100, 103}) {
    for (const int64_t clients : {1, 7, 100, 250}) {
      SCOPED_TRACE(fmt::format("{} examples, {} clients", examples, clients));
      expect_each_example_once(partition_in_order(examples, clients), examples, clients, 1);
      expect_each_example_once(partition_iid(examples, clients, 1), examples, clients, 1);
      expect_each_example_once(partition_shards(cycling_labels(examples, 10), clients, 3, 1),
                               examples, clients, 3);
      for (const double alpha : {1e-300, 0.5, 1e308}) {
        expect_each_example_once(
            partition_dirichlet(cycling_labels(examples, 10), clients, alpha, 1), examples, clients,
            examples);
        expect_each_example_once(
            partition_dirichlet_capped(cycling_labels(examples, 10), clients, alpha, 0, 1),
            examples, clients, examples);
        expect_each_example_once(
            partition_dirichlet_equal(cycling_labels(examples, 10), clients, alpha, 1), examples,
            clients, 1);
        expect_each_example_once(partition_quantity_skew(examples, clients, alpha, 1), examples,
                                 clients, examples);
      }
    }
  }
}

TEST(PartitionTest, DependsOnTheKey) {
  EXPECT_TRUE(identical(partition_iid(100, 10, 1).rows, partition_iid(100, 10, 1).rows));
  EXPECT_FALSE(identical(partition_iid(100, 10, 1).rows, partition_iid(100, 10, 2).rows));
  const auto shards = [](uint64_t key) {
    return partition_shards(cycling_labels(100, 10), 10, 2, key).rows;
  };
  EXPECT_TRUE(identical(shards(1), shards(1)));
  EXPECT_FALSE(identical(shards(1), shards(2)));
}

TEST(PartitionTest, IidMixesASortedFile) {
  const Partition partition = partition_iid(10000, 10, 1);
  for (size_t client = 0; client < 10; ++client) {
    const std::vector<int64_t> rows = partition.rows_of(client).to_vector<int64_t>();
    // Five standard deviations.
    EXPECT_NEAR(std::count_if(rows.begin(), rows.end(), [](int64_t row) { return row < 5000; }),
                500, 75);
  }
}

TEST(PartitionTest, AClientHasNoMoreLabelsThanShards) {
  const std::vector<int32_t> labels = cycling_labels(1000, 10);
  const Partition partition = partition_shards(labels, 50, 2, 1);
  std::set<size_t> label_counts;
  for (size_t client = 0; client < 50; ++client) {
    std::set<int32_t> seen;
    for (const int64_t row : partition.rows_of(client).to_vector<int64_t>())
      seen.insert(labels[row]);
    label_counts.insert(seen.size());
  }
  EXPECT_EQ(*label_counts.rbegin(), 2U);
}

TEST(PartitionTest, DirichletSharesHaveTheirVarianceOnSortedAndShuffledLabels) {
  constexpr int kClasses = 400;
  constexpr int kEach = 100;
  constexpr int kClients = 5;
  std::vector<int32_t> labels = cycling_labels(int64_t{kClasses} * kEach, kClasses);
  for (const bool sorted : {false, true}) {
    if (sorted) std::sort(labels.begin(), labels.end());
    for (const double alpha : {0.1, 1.0, 100.0}) {
      const Partition partition = partition_dirichlet(labels, kClients, alpha, 1);
      double squares = 0;
      for (size_t client = 0; client < kClients; ++client) {
        std::vector<double> counts(kClasses);
        for (const int64_t row : partition.rows_of(client).to_integers()) ++counts[labels[row]];
        for (const double count : counts) squares += (count - 20) * (count - 20);
      }
      // The variance of a Dirichlet-multinomial count.
      const double expected =
          kEach * 0.2 * 0.8 * (kEach + kClients * alpha) / (1 + kClients * alpha);
      EXPECT_NEAR(squares / (kClasses * kClients), expected, 0.12 * expected) << alpha;
    }
  }
}

TEST(PartitionTest, EachClientHasExactlyItsLabelsAndClassesAreSharedEvenly) {
  const std::vector<int32_t> labels = cycling_labels(3000, 10);
  for (const auto& [clients, each] : std::vector<std::pair<int64_t, int64_t>>{
           {10, 1}, {5, 2}, {7, 3}, {3, 10}, {1, 10}, {300, 2}, {3000, 1}}) {
    SCOPED_TRACE(fmt::format("{} clients with {}", clients, each));
    const Partition partition = partition_labels(labels, clients, each, 1);
    expect_each_example_once(partition, 3000, clients, 3000);
    std::map<int32_t, std::multiset<int64_t>> shares;
    std::set<std::vector<int32_t>> hands;
    for (size_t client = 0; client < partition.clients(); ++client) {
      std::vector<int32_t> hand;
      for (const auto& [label, count] : counts_of(partition, client, labels)) {
        shares[label].insert(count);
        hand.push_back(label);
      }
      ASSERT_EQ(std::ssize(hand), each);
      hands.insert(hand);
    }
    for (const auto& [label, sizes] : shares) {
      EXPECT_LE(*sizes.rbegin() - *sizes.begin(), 1);
      EXPECT_LT(std::abs(10 * std::ssize(sizes) - clients * each), 10);
    }
    // Nearly all 45 pairs of classes turn up among so many.
    EXPECT_GE(hands.size(), clients == 300 ? 43U : 1U);
  }
}

TEST(PartitionTest, ARareClassGoesToFewerClientsAndTheImpossibleIsRefused) {
  std::vector<int32_t> labels = cycling_labels(200, 2);
  labels.push_back(-7);
  const Partition partition = partition_labels(labels, 20, 2, 1);
  expect_each_example_once(partition, 201, 20, 201);
  for (size_t client = 0; client < 20; ++client)
    EXPECT_EQ(counts_of(partition, client, labels).size(), 2U);
  const auto refusal = [&](int64_t clients, int64_t each) {
    return test::message_of([&] { partition_labels(labels, clients, each, 1); });
  };
  EXPECT_THAT(refusal(20, 4), testing::HasSubstr("from 1 to the number of classes, 3, got 4"));
  EXPECT_THAT(refusal(2, 1), testing::HasSubstr("would leave out some of the 3 classes"));
  EXPECT_THAT(refusal(20, 3), testing::HasSubstr("too few examples of some classes"));
}

TEST(PartitionTest, ACappedClientGetsNoLaterClassOnceItHasItsShare) {
  const std::vector<int32_t> labels = cycling_labels(5000, 10);
  int stopped = 0;
  for (uint64_t key = 0; key < 10; ++key) {
    const Partition partition = partition_dirichlet_capped(labels, 10, 0.2, 150, key);
    for (size_t client = 0; client < 10; ++client) {
      int64_t size = 0;
      for (const auto& [label, count] : counts_of(partition, client, labels)) {
        EXPECT_LT(size, 500);
        size += count;
        stopped += size >= 500 && label < 9;
      }
      EXPECT_GE(size, 150);
    }
  }
  EXPECT_GT(stopped, 20);
  const auto refusal = [](int64_t least) {
    return test::message_of(
        [&] { partition_dirichlet_capped(cycling_labels(100, 2), 10, 1e-6, least, 1); });
  };
  EXPECT_THAT(refusal(11), testing::HasSubstr("`min_examples` must be from 0 to 10"));
  EXPECT_THAT(refusal(1), testing::HasSubstr("had at most 0 examples, but `min_examples` is 1"));
}

TEST(PartitionTest, EqualClientsHaveTheVarianceOfTheirOwnProportions) {
  const std::vector<int32_t> labels = cycling_labels(100'000, 5);
  for (const double alpha : {0.1, 1.0, 100.0}) {
    const Partition partition = partition_dirichlet_equal(labels, 2000, alpha, 1);
    double squares = 0;
    for (size_t client = 0; client < 2000; ++client) {
      std::map<int32_t, int64_t> counts = counts_of(partition, client, labels);
      for (int32_t label = 0; label < 5; ++label) squares += std::pow(counts[label] - 10, 2);
    }
    // That of a Dirichlet-multinomial count, which the classes' running out hardly changes.
    const double expected = 50 * 0.2 * 0.8 * (50 + 5 * alpha) / (1 + 5 * alpha);
    EXPECT_NEAR(squares / (2000 * 5), expected, 0.12 * expected) << alpha;
  }
}

TEST(PartitionTest, QuantitySkewVariesTheSizesAndMixesASortedFile) {
  const Partition partition = partition_quantity_skew(20000, 10, 1, 1);
  std::set<size_t> sizes;
  for (size_t client = 0; client < 10; ++client) {
    const std::vector<int64_t> rows = partition.rows_of(client).to_vector<int64_t>();
    const auto size = static_cast<double>(*sizes.insert(rows.size()).first);
    EXPECT_NEAR(std::count_if(rows.begin(), rows.end(), [](int64_t row) { return row < 10000; }),
                size / 2, 2.5 * std::sqrt(size));
  }
  EXPECT_GT(*sizes.rbegin(), 3 * *sizes.begin());
  EXPECT_THROW(partition_quantity_skew(10, 2, 0, 1), ValueError);
}

TEST(PartitionTest, RefusesCountsOutOfRange) {
  const std::vector<int32_t> labels = cycling_labels(10, 2);
  EXPECT_THROW(partition_iid(10, 0, 1), ValueError);
  EXPECT_THROW(partition_iid(10, int64_t{1} << 40, 1), ValueError);
  EXPECT_THROW(partition_shards(labels, 2, 0, 1), ValueError);
  EXPECT_THROW(partition_shards(labels, 1'000'000, 1'000'000, 1), ValueError);
  EXPECT_THROW(partition_iid(10, 2, 1).rows_of(2), ValueError);
}

}  // namespace
}  // namespace hansa::data
