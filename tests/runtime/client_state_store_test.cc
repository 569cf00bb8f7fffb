// The store of clients' states, sinks, and the count of traffic.
#include <sys/resource.h>

#include <csignal>
#include <mutex>

#include "hansa/hansa.h"
#include "hansa/runtime/plain_evaluator.h"
#include "tests/support/census.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Type kInt = DType::kInt32;
const Type kInts = Type::sequence(kInt);

/// 404 bytes.
Value state_of(int32_t number) {
  return Value::structure(
      {{"visits", number}, {"weights", Tensor::full(DType::kFloat32, {100}, number)}});
}

bool holds(const Value& state, int32_t number) {
  return state["visits"].item<int32_t>() == number &&
         identical(state["weights"].tensor(), state_of(number)["weights"].tensor());
}

Computation plus() {
  return local_computation(Type::tuple({kInt, kInt}),
                           [](const Symbols& a, const Symbols& b) { return a + b; });
}

TEST(ClientStateStore, ShowsOnlyWhatIsCommitted) {
  ClientStateStore store(state_of(0));
  store.stage("bob", state_of(1));
  store.stage("ann", state_of(2));
  store.stage("ann", state_of(3));
  EXPECT_TRUE(holds(store.get("ann"), 0));
  EXPECT_TRUE(store.ids().empty());
  store.commit();
  store.stage("ann", state_of(4));
  store.stage("cy", state_of(5));
  store.discard();
  store.commit();
  EXPECT_THAT(store.ids(), ElementsAre("ann", "bob"));
  const Value cohort = store.cohort({"cy", "bob", "ann"});
  EXPECT_TRUE(holds(cohort.client(0), 0) && holds(cohort.client(1), 1) &&
              holds(cohort.client(2), 3));
  EXPECT_EQ(store.bytes_on_disk(), 0);
}

TEST(ClientStateStore, SpillsToANamelessFileAndUsesItsSpaceAgain) {
  const ScratchFolder folder;
  ClientStateStore store(state_of(0), {.memory_bytes = int64_t{5} * 404, .folder = folder.path()});
  const Computation visit = federated_computation(at_clients(store.type()), [](const Traced& old) {
    const Computation next = local_computation(old.type().member(), [](const Symbols& state) {
      return map_leaves(state, [](const Symbol& x) { return x + 1; });
    });
    return Traced{{"state", federated_map(next, old)}};
  });
  Runtime runtime({.threads = 3});
  std::vector<int32_t> visits(40);
  for (size_t round = 0; round < 30; ++round) {
    std::vector<std::string> ids;
    for (size_t member = 0; member < 10; ++member) {
      const size_t client = (round * 7 + member * 3) % visits.size();
      ids.push_back(std::to_string(client));
      ++visits[client];
    }
    runtime.run(visit, store.cohort(ids), {.sinks = {{"state", store.sink()}}});
    store.commit();
  }
  for (size_t client = 0; client < visits.size(); ++client)
    EXPECT_TRUE(holds(store.get(std::to_string(client)), visits[client])) << client;
  EXPECT_EQ(store.bytes_on_disk(), (40 + 10 - 5) * 404);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(ClientStateStore, LosesNothingWhenTheDiskIsFull) {
  const ScratchFolder folder;
  ClientStateStore store(state_of(0), {.memory_bytes = 0, .folder = folder.path()});
  store.stage("ann", state_of(1));
  store.commit();

  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{600, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string message = message_of<FileError>([&] { store.stage("ann", state_of(2)); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(message, HasSubstr(folder.path().string() + ": cannot write the clients' states: "));
  store.commit();
  EXPECT_TRUE(holds(store.get("ann"), 1));
  store.stage("ann", state_of(3));
  store.commit();
  EXPECT_TRUE(holds(store.get("ann"), 3));
  EXPECT_EQ(store.bytes_on_disk(), 2 * 404);
}

TEST(ClientStateStore, RefusesWhatItCannotKeep) {
  EXPECT_THROW(ClientStateStore("text"), TypeError);
  EXPECT_THROW(ClientStateStore(1, {.memory_bytes = -1}), ValueError);
  const ScratchFolder folder;
  ClientStateStore store(state_of(0), {.memory_bytes = 0, .folder = folder / "absent"});
  EXPECT_THROW(store.stage("ann", 1), TypeError);
  EXPECT_THAT(message_of<FileError>([&] { store.stage("ann", state_of(1)); }),
              HasSubstr("absent: cannot make a file"));
}

TEST(Sinks, GetWhatTheResultWouldHaveHeld) {
  const Computation mixed = federated_computation(at_clients(kInt), [](const Traced& x) {
    const Traced twice = x + x;
    const Traced total = federated_broadcast(federated_sum(twice));
    const Traced late = federated_map(plus(), Traced::tuple({twice, total}));
    const Traced last = federated_sum(late);
    return Traced{{"early", twice},
                  {"same", twice},
                  {"both", federated_zip(Traced::tuple({x, late, total}))},
                  {"after", federated_zip(Traced::tuple({twice, federated_broadcast(last)}))},
                  {"last", last}};
  });
  const Value cohort = Value::clients({1, 2, 3}, {"a", "b", "c"});
  const Value expected = evaluate_plainly(mixed, cohort);
  for (unsigned chosen = 0; chosen < 16; ++chosen) {
    std::mutex mutex;
    std::array<std::map<std::string, std::string>, 4> got;
    CallOptions options;
    for (size_t field = 0; field < got.size(); ++field) {
      if ((chosen >> field & 1) == 0) continue;
      options.sinks[expected.name(field)] = [&, field](const std::string& id, const Value& value) {
        const std::lock_guard lock(mutex);
        got[field][id] += to_string(value);
      };
    }
    const Value result = Runtime({.threads = 2}).run(mixed, cohort, options);
    for (size_t field = 0; field < expected.size(); ++field) {
      const bool sunk = options.sinks.contains(expected.name(field));
      EXPECT_EQ(to_string(result[field]), sunk ? "<>" : to_string(expected[field]));
      if (!sunk) continue;
      EXPECT_EQ(fmt::format("{{{},{},{}}}", got[field]["a"], got[field]["b"], got[field]["c"]),
                to_string(expected[field]));
    }
  }
}

TEST(Sinks, KeepMemoryFlatEvenIfAnEarlierStageCountsTheCohort) {
  for (const bool counts_first : {false, true}) {
    const Computation round = federated_computation(at_clients(kInts), [&](const Traced& state) {
      Traced sent = sequence_sum(state);
      if (counts_first) {
        const Traced count = federated_sum(federated_value(1, kClients));
        sent = federated_map(plus(), Traced::tuple({sent, federated_broadcast(count)}));
      }
      const Computation same = federated_computation(kInt, [](const Traced& x) { return x; });
      return Traced{{"total", federated_sum(sent)}, {"state", sequence_map(same, state)}};
    });
    Census census;
    std::atomic<int> sunk = 0;
    Runtime({.threads = 3})
        .run(round, census.cohort(200, Value::sequence({1}, kInt)),
             {.sinks = {{"state", [&](const std::string&, const Value&) { ++sunk; }}}});
    EXPECT_EQ(sunk, 200);
    EXPECT_LE(census.most, 3);
  }
}

TEST(Sinks, NameTheFieldOrTheClientThatIsAtFault) {
  const Computation both = federated_computation(at_clients(kInt), [](const Traced& x) {
    return Traced{{"mine", x}, {"total", federated_sum(x)}};
  });
  const auto run = [&](const std::string& field) {
    const Sink refuse = [](const std::string&, const Value&) { throw FileError("no room"); };
    Runtime().run(both, Value::clients({1}, {"ann"}), {.sinks = {{field, refuse}}});
  };
  EXPECT_THAT(message_of<TypeError>([&] { run("total"); }),
              HasSubstr("the sink 'total': expected a field with a value per client"));
  EXPECT_THAT(message_of<TypeError>([&] { run("mien"); }), HasSubstr("the sink 'mien'"));
  EXPECT_EQ(message_of<FileError>([&] { run("mine"); }), "client 'ann': no room");
}

TEST(Traffic, CountsBroadcastsAndAggregationsButNotConstants) {
  const Type vector = Type::tensor(DType::kFloat32, {10});
  const Computation round = federated_computation(
      {{"model", at_server(vector)}, {"data", at_clients(vector)}},
      [&](const Traced& model, const Traced& data) {
        const Computation add = local_computation(
            Type::tuple({vector, vector, vector}),
            [](const Symbols& a, const Symbols& b, const Symbols& c) { return a + b + c; });
        const Traced constant = federated_value(Tensor::zeros(DType::kFloat32, {10}), kClients);
        const Traced update =
            federated_map(add, Traced::tuple({federated_broadcast(model), data, constant}));
        return Traced{{"sum", federated_sum(update)},
                      {"count", federated_sum(federated_value(1, kClients))},
                      {"kept", update}};
      });
  const Value ten = Tensor::zeros(DType::kFloat32, {10});
  Traffic traffic;
  Runtime runtime({.threads = 3});
  for (const int64_t calls : {1, 2}) {
    runtime.run(round, Value::tuple({ten, Value::clients(std::vector(7, ten))}),
                {.traffic = &traffic});
    EXPECT_EQ(traffic.down, calls * 7 * 40);
    EXPECT_EQ(traffic.up, calls * 7 * 44);
  }
}

}  // namespace
}  // namespace hansa::test
