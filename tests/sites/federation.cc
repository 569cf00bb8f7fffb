#include "tests/sites/federation.h"

#include <cmath>
#include <sstream>

#include "hansa/base/random.h"
#include "hansa/program/saved_model.h"
#include "hansa/program/training.h"
#include "hansa/rpc/authority.h"
#include "hansa/run/algorithm.h"
#include "hansa/run/remote_rounds.h"

namespace hansa::sites {
namespace {

constexpr const char* kExperiment = R"(seed = 5
rounds = 4

[data]
format = "csv"
path = "all.csv"
client_column = "site"
test_fraction = 0

[model]
layers = [{ kind = "dense", units = 24, activation = "relu" }, { kind = "dense", units = 3 }]

[train]
batch_size = 8
client_optimizer = { kind = "sgd", learning_rate = 0.1 }

[output]
tensorboard = false
)";

/// The label is the largest of the first three features.
std::string rows_of(char site) {
  Random random(site);
  std::string rows;
  for (int row = 0; row < 20 + site % 4 * 7; ++row) {
    std::array<int, 5> features{};
    for (int& feature : features) feature = static_cast<int>(random.below(200)) - 100;
    rows +=
        fmt::format("{},{}e-2,{}\n", site, hansa::join(features, "e-2,"),
                    std::max_element(features.begin(), features.begin() + 3) - features.begin());
  }
  return rows;
}

void add_overrides(Words& arguments, const Words& overrides) {
  for (const std::string& override : overrides)
    arguments.insert(arguments.end(), {"--set", override});
}

Words split(const std::string& text, char terminator) {
  Words parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, terminator);) parts.push_back(part);
  return parts;
}

/// Dictates a simulation's cohorts.
class GivenCohorts : public program::RemoteRounds {
 public:
  explicit GivenCohorts(Cohorts cohorts) : cohorts_(std::move(cohorts)) {}

  void prepare(program::Setup& setup) override {
    setup.sample = [this](int64_t round) {
      std::vector<size_t> clients;
      for (const char site : cohorts_.at(round - 1)) clients.push_back(site - 'a');
      return clients;
    };
  }
  program::RoundResult run_round(int64_t /*round*/, const Train& train) override {
    return train(nullptr);
  }
  void hand_out(std::string /*task*/, std::vector<Tensor> /*parameters*/) override {}
  void amend(program::Metrics& /*metrics*/) const override {}
  Value state() const override { return {}; }
  void restore(const Value& /*state*/) override {}

 private:
  Cohorts cohorts_;
};

}  // namespace

FederationTest::FederationTest() {
  const std::string header = "site,p,q,r,s,t,label\n";
  std::string all = header + rows_of('v');
  for (const char site : std::string("abcd")) {
    all += rows_of(site);
    test::write_file(folder_ / fmt::format("{}.csv", site), header + rows_of(site));
  }
  test::write_file(folder_ / "all.csv", all);
  write_settings("[sites]\nsecure = false\n", "[policy]\nprograms = 'any'\nresults = 'any'\n");
  rpc::make_federation(folder_ / "certs", {"127.0.0.1"}, {{"a", "b", "c", "d"}});
  set_sites("abc");
}

void FederationTest::write_settings(const char* sites, const char* policy) const {
  test::write_file(folder_ / "experiment.toml", std::string(kExperiment) + sites);
  for (const char site : std::string("abcd")) {
    test::write_file(
        folder_ / fmt::format("{}.toml", site),
        fmt::format("folder = '{0}'\n[data]\nformat = 'csv'\npath = '{0}.csv'\n{1}", site, policy));
  }
}

void FederationTest::use_defaults() const { write_settings("", ""); }

void FederationTest::set(const Words& overrides) {
  overrides_.insert(overrides_.end(), overrides.begin(), overrides.end());
}

void FederationTest::set_sites(const std::string& letters) {
  sites_ = letters;
  std::string others = "abcdv";
  std::erase_if(others, [&](char site) { return letters.find(site) != std::string::npos; });
  set({fmt::format("sites.names=['{}']", hansa::join(letters, "','")),
       fmt::format("data.validation_clients=['{}']", hansa::join(others, "','"))});
}

Process& FederationTest::start(const Words& arguments) {
  return processes_.emplace_back(
      arguments, folder_ / fmt::format("{}-{}.log", processes_.size(), arguments[0]));
}

Words FederationTest::serve_arguments(const Words& overrides) const {
  Words arguments = {"serve",     folder_ / "experiment.toml",
                     "--listen",  to_string(address_),
                     "--out",     folder_ / "run",
                     "--threads", "1",
                     "--resume"};
  arguments.push_back(has_tls_ ? "--certs=" + (folder_ / "certs/coordinator").string()
                               : "--insecure");
  add_overrides(arguments, overrides_);
  add_overrides(arguments, overrides);
  return arguments;
}

Process& FederationTest::serve(const Words& overrides) {
  Process& coordinator = start(serve_arguments(overrides));
  if (!coordinator.says(" TLS")) throw std::runtime_error(coordinator.output());
  const std::string output = coordinator.output();
  address_.port = std::stoi(output.substr(output.find("127.0.0.1:") + 10));
  return coordinator;
}

Process& FederationTest::join(char site, const Words& overrides,
                              const std::optional<rpc::Address>& via) {
  Words arguments = {"join", to_string(via.value_or(address_)),
                     folder_ / fmt::format("{}.toml", site), "--threads", "1"};
  add_overrides(arguments, has_tls_ ? Words{fmt::format("certs={}/certs/sites/{}",
                                                        folder_.path().string(), site)}
                                    : Words{"insecure=true", fmt::format("name={}", site)});
  add_overrides(arguments, overrides);
  return start(arguments);
}

std::optional<rpc::Identity> FederationTest::identity(const std::string& folder,
                                                      rpc::Role role) const {
  if (!has_tls_) return std::nullopt;
  return rpc::Identity(folder_ / "certs" / folder, role);
}

Tap& FederationTest::tap(char site, Hooks hooks) {
  return taps_.emplace_back(address_, identity("coordinator", rpc::Role::kServer),
                            identity(fmt::format("sites/{}", site), rpc::Role::kClient),
                            std::move(hooks));
}

void FederationTest::run_all() {
  std::vector<Process*> all = {&serve()};
  for (const char site : sites_) all.push_back(&join(site));
  for (Process* process : all) ASSERT_EQ(process->exit_code(), 0);
}

void FederationTest::start_afresh() {
  std::filesystem::remove_all(folder_ / "run");
  address_.port = 0;
}

Value FederationTest::simulate(const Cohorts& cohorts) const {
  program::Experiment experiment =
      program::read_experiment(folder_ / "experiment.toml", overrides_);
  if (!cohorts.empty()) experiment.remote = std::make_shared<GivenCohorts>(cohorts);
  program::Training training(experiment, 1);
  while (!training.is_finished()) training.run_round();
  return training.weights();
}

Value FederationTest::weights() const { return program::read_model(folder_ / "run"); }

Words FederationTest::column(const std::string& name, const std::string& file) const {
  const Words lines = split(test::read_file(folder_ / file), '\n');
  const Words header = split(lines.at(0), ',');
  const size_t index = std::ranges::find(header, name) - header.begin();
  Words cells;
  for (const std::string& line : std::span(lines).subspan(1))
    cells.push_back(split(line + ",", ',').at(index));
  return cells;
}

Cohorts FederationTest::cohorts() const {
  const std::string exact = "run/diagnostics.NOT-PRIVATE.csv";
  const bool is_private = std::filesystem::exists(folder_ / exact);
  const std::string file = is_private ? exact : "run/client_metrics.train.csv";
  const Words metrics = is_private ? column("metric", file) : Words();
  const Words splits = is_private ? column("split", file) : Words();
  const Words rounds = column("round", file);
  const Words clients = column("client", file);
  Cohorts all(column("round").size());
  // A name is one letter, in quotes.
  for (size_t row = 0; row < rounds.size(); ++row) {
    if (!is_private || (splits[row] == "train" && metrics[row] == "loss"))
      all[std::stoi(rounds[row]) - 1] += clients[row].at(1);
  }
  return all;
}

std::string FederationTest::audit(char site) const {
  return test::read_file(folder_ / fmt::format("{}/audit.jsonl", site));
}

double distance(const Value& a, const Value& b) {
  HANSA_CHECK(a.size() == b.size() && a.size() > 0);
  double most = 0;
  for (size_t index = 0; index < a.size(); ++index) {
    const Tensor& x = a[index].tensor();
    const Tensor& y = b[a.name(index)].tensor();
    HANSA_CHECK(x.spec() == y.spec());
    for (size_t at = 0; at < x.size(); ++at) {
      const double gap = std::abs(x.data<float>()[at] - y.data<float>()[at]);
      most = std::isnan(gap) ? INFINITY : std::max(most, gap);
    }
  }
  return most;
}

size_t count_of(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace hansa::sites
