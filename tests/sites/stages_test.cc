// A program that no experiment makes: two client stages, a value kept between them, and a modular
// sum.
#include "hansa/data/remote_clients.h"
#include "hansa/language/federated.h"
#include "hansa/ops/math.h"
#include "hansa/program/experiment.h"
#include "hansa/sites/attempt.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

using Stages = FederationTest;

/// Gives the number of examples, and the sum over the clients of the square of the others' number,
/// modulo 97.
Computation two_stages(const Type& batch) {
  const Computation add_rows = local_computation(
      Type::tuple({DType::kInt32, batch}),
      [](const Symbol& n, const Symbols& b) { return n + reduce_sum(b["y"].symbol() * 0 + 1); });
  const Computation count = federated_computation(Type::sequence(batch), [&](const Traced& data) {
    return sequence_reduce(data, int32_t{0}, add_rows);
  });
  const Computation square = local_computation(
      Type::tuple({DType::kInt32, DType::kInt32}),
      [](const Symbol& own, const Symbol& all) { return (all - own) * (all - own); });
  return federated_computation(at_clients(Type::sequence(batch)), [&](const Traced& data) {
    const Traced own = federated_map(count, data);
    const Traced all = federated_sum(own);
    const Traced squares = federated_map(square, Traced::tuple({own, federated_broadcast(all)}));
    return Traced::tuple({all, federated_secure_modular_sum(squares, int32_t{97})});
  });
}

TEST_F(Stages, KeepValuesAtTheSiteAndMaskWithinAModulus) {
  const data::Encoding encoding =
      program::read_experiment(folder_ / "experiment.toml").data.read({}).encoding;
  const Computation computation = two_stages(encoding.batch_type());
  Switchboard switchboard(address_, identity("coordinator", rpc::Role::kServer), {"a", "b", "c"},
                          [](const std::string& /*line*/) {});
  address_ = switchboard.address();
  const Tap& watcher = tap('a');
  Process& site = join('a', {}, watcher.address());
  join('b');
  join('c');
  ASSERT_TRUE(eventually([&] { return switchboard.present().size() == 3; }));

  std::vector<Attempt::Member> cohort;
  for (const auto& [name, link] : switchboard.present()) cohort.push_back({link});
  const Terms terms{.run = std::string(32, '0'), .masked = true, .deadline = 60};
  const Offer offer(computation, to_json(encoding));
  Attempt attempt(switchboard, terms, offer, 1, cohort);
  const auto sites = std::make_shared<data::internal::RemoteClients>(Words{"a", "b", "c"},
                                                                     encoding.batch_type(), "");
  const Value result =
      Runtime({.threads = 1})
          .run(computation, data::cohort_batches(sites, {0, 1, 2}, {}), {.elsewhere = &attempt});
  // The sites have 27, 34 and 41 examples.
  EXPECT_EQ(to_string(result), fmt::format("<102,{}>", (75 * 75 + 68 * 68 + 61 * 61) % 97));
  ASSERT_EQ(watcher.uploads().size(), 2);
  EXPECT_LT(static_cast<uint32_t>(watcher.uploads()[1].pieces.at(0).item<int32_t>()), 97);
  switchboard.finish();
  EXPECT_EQ(site.exit_code(), 0);
}

}  // namespace
}  // namespace hansa::sites
