// Mistakes in either party's file are named before anything runs.
#include <sstream>

#include "hansa/program/settings/settings_file.h"
#include "hansa/sites/serve.h"
#include "hansa/sites/site_settings.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

using Settings = FederationTest;
using Cases = std::vector<std::pair<Words, std::string>>;

auto is_refused_with(const std::string& reason) {
  return testing::ThrowsMessage<Error>(HasSubstr(reason));
}

TEST_F(Settings, OfACoordinator) {
  const std::string secure = "sites.secure=true";
  const std::string noise = "sites.noise={clip_norm=1,multiplier=1}";
  for (auto [overrides, reason] : Cases{
           {{"sites.names=[]"}, "expected from 1 to 1000 names"},
           {{"sites.names=['a','a']"}, "sites.names[1]: it is in the list twice"},
           {{"sites.names=['../a']"}, "sites.names[0]: "},
           {{"sites.minimum=4"}, "sites.minimum: "},
           {{"sites.deadlin=4"}, "did you mean 'deadline'"},
           {{"sites.deadline=0"}, "expected seconds"},
           {{"sites.encoding=e.json"}, "already given by [data]"},
           {{secure, "sites.minimum=2"}, "sites.minimum: a secure sum needs at least 3"},
           {{secure, "train.clients_per_round=2"}, "a secure sum needs at least 3"},
           {{secure, "train.aggregator=median"}, "masks can cover only sums and means"},
           {{secure, "train.per_client_metrics=true"}, "sends no metrics of its own"},
           {{secure, "sites.names=['a','b','c','d']", "train.algorithm=fed_eval",
             "train.clients_per_round=3"},
            "in one secure sum only"},
           {{"sites.secure=false", "train.aggregator=secure_sum"}, "always masked"},
           {{noise, "train.algorithm=scaffold"}, "sends more than an update"},
           {{noise, "train.weighting=examples"}, "does not tell its size"},
           {{"train.algorithm=fed_buff"}, "only in simulation"},
           {{"train.algorithm=local"}, "no coordinator to train alone"},
           {{"train.algorithm=central"}, "those stay at the sites"},
           {{"train.algorithm=scaffold", "checkpoint.every=5"}, "needs `every = 1`"},
           {{"privacy={clip_norm=1,noise_multiplier=1,seed=1}"}, "every site could remove"},
           {{"simulate={}"}, "remove this table"},
           {{"evaluate.train_clients=1"}, "sites only train"},
       }) {
    overrides.insert(overrides.begin(), {"sites.names=['a','b','c']", "sites.patience=0.01"});
    const auto start = [&, &changes = overrides] {
      std::ostringstream out;
      sites::serve(program::read_settings(folder_ / "experiment.toml", changes), address_,
                   identity("coordinator", rpc::Role::kServer),
                   {.folder = folder_ / "run", .threads = 1}, out, out);
    };
    EXPECT_THAT(start, is_refused_with(reason)) << overrides.back();
  }
}

TEST_F(Settings, OfASite) {
  for (auto [overrides, reason] : Cases{
           {{"insecure=true", "name=a"}, "remove one of the two"},
           {{"name=a"}, "that of its certificate"},
           {{"rounds=3"}, "this is an experiment"},
           {{"data.path=absent.csv"}, "there is no file or folder absent.csv"},
           {{"data.standardize=true"}, "the coordinator sets this"},
           {{"data.client_column=site"}, "a site is one client"},
           {{"policy.ops=['Matmul']"}, "did you mean 'MatMul'"},
           {{"policy.programs=['12ab']"}, "expected 64 hexadecimal digits"},
           {{"policy.programs=all"}, "expected a list of hashes, or \"any\""},
           {{"policy.results=noised"}, "noise_multiplier"},
           {{"policy.noise_multiplier=1"}, "no effect unless `results` is \"noised\""},
           {{"policy.results=secure", "policy.fewest_sites=2"}, "policy.fewest_sites: "},
           {{"policy.megabytes=0"}, "policy.megabytes: "},
       }) {
    overrides.emplace_back("certs=certs");
    const auto read = [&, &changes = overrides] {
      read_site_settings(program::read_settings(folder_ / "a.toml", changes));
    };
    EXPECT_THAT(read, is_refused_with(reason)) << overrides.front();
  }
}

TEST_F(Settings, AskForTlsUnlessToldOtherwise) {
  const auto expect_error = [&](const Words& arguments, int code, const char* reason) {
    Process& process = start(arguments);
    EXPECT_EQ(process.exit_code(), code);
    EXPECT_THAT(process.output(), HasSubstr(reason));
  };
  expect_error({"serve", folder_ / "experiment.toml", "--listen", "127.0.0.1:0"}, 2, "--certs");
  expect_error({"join", "127.0.0.1:0", folder_ / "a.toml"}, 1, "expected `certs`");
  has_tls_ = false;
  expect_error(serve_arguments({"sites.secure=true"}), 1, "use --certs");
}

}  // namespace
}  // namespace hansa::sites
