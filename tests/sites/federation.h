// A fixture with an experiment, the files and certificates of the sites a, b, c and d, and real
// processes for them on loopback.
#pragma once

#include <gmock/gmock.h>

#include <list>

#include "hansa/types/value.h"
#include "tests/sites/process.h"
#include "tests/sites/tap.h"
#include "tests/support/files.h"

namespace hansa::sites {

using testing::HasSubstr;
using testing::Not;

/// The sites of each round, such as {"abc", "ab"}.
using Cohorts = std::vector<std::string>;

class FederationTest : public testing::Test {
 protected:
  FederationTest();

  /// At first the sums are plain and the sites agree to anything. This takes those keys out.
  void use_defaults() const;
  /// Overrides keys of the experiment, for all that follows.
  void set(const Words& overrides);
  /// The sites that the experiment names, a letter each. At first they are "abc".
  void set_sites(const std::string& letters);

  /// Any command.
  Process& start(const Words& arguments);
  /// It goes on from its checkpoint, on the same port as before. This waits until it listens.
  Process& serve(const Words& overrides = {});
  /// The arguments with which it would.
  Words serve_arguments(const Words& overrides = {}) const;
  Process& join(char site, const Words& overrides = {},
                const std::optional<rpc::Address>& via = {});
  Tap& tap(char site, Hooks hooks = {});

  /// Serves, has all the sites join, and expects everyone to succeed.
  void run_all();
  /// Forgets the coordinator's results and its port.
  void start_afresh();

  /// The weights of a simulation: with those cohorts, or else with its own.
  Value simulate(const Cohorts& cohorts = {}) const;
  /// The coordinator's results.
  Value weights() const;
  std::vector<std::string> column(const std::string& name,
                                  const std::string& file = "run/metrics.csv") const;
  /// It needs train.per_client_metrics.
  Cohorts cohorts() const;

  std::string audit(char site) const;
  std::optional<rpc::Identity> identity(const std::string& folder, rpc::Role role) const;

  const test::ScratchFolder folder_;
  bool has_tls_ = true;
  rpc::Address address_{"127.0.0.1", 0};

 private:
  void write_settings(const char* sites, const char* policy) const;

  std::string sites_;
  Words overrides_;
  /// The processes end first, which frees the taps.
  std::list<Tap> taps_;
  std::list<Process> processes_;
};

/// The largest difference between two models' elements.
double distance(const Value& a, const Value& b);
/// How often `part` is in `text`.
size_t count_of(const std::string& text, const std::string& part);

}  // namespace hansa::sites
