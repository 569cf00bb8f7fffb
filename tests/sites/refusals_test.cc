// Whatever one party refuses, it says why, and the others carry on.
#include "hansa/rpc/authority.h"
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

using testing::Each;

class Refusals : public FederationTest {
 protected:
  Refusals() { set({"rounds=2", "sites.minimum=2", "train.per_client_metrics=true"}); }

  void expect_others_carry_on(Process& coordinator) {
    join('a');
    join('b');
    ASSERT_EQ(coordinator.exit_code(), 0);
    EXPECT_THAT(cohorts(), Each("ab"));
    EXPECT_EQ(distance(weights(), simulate(cohorts())), 0);
  }

  /// The status with which the coordinator ends a stream that has these headers.
  grpc::Status call(const std::optional<rpc::Identity>& as, const std::string& name,
                    const std::string& version) {
    const auto channel = rpc::dial(address_, as);
    grpc::ClientContext context;
    context.AddMetadata(kNameHeader, name);
    context.AddMetadata(kVersionHeader, version);
    return open_stream(*channel, context)->Finish();
  }
};

TEST_F(Refusals, OfCallersWithoutTheRightCertificate) {
  set_sites("ab");
  Process& coordinator = serve();
  const auto expect_turned_away = [](Process& site, const std::string& reason) {
    EXPECT_EQ(site.exit_code(), 1);
    EXPECT_THAT(site.output(), HasSubstr(reason));
  };
  expect_turned_away(join('d'), "turned the site 'd' away: it is not among the coordinator's");
  rpc::make_federation(folder_ / "foreign", {"127.0.0.1"}, {{"a"}});
  expect_turned_away(join('a', {"certs=" + (folder_ / "foreign/sites/a").string()}),
                     "are these certificates another federation's?");
  has_tls_ = false;
  expect_turned_away(join('a'), "asks for a certificate");
  has_tls_ = true;

  // A site checks its own folder first. These callers trust the coordinator, and do not.
  const auto own = [&](const char* file) { return test::read_file(folder_ / file); };
  for (const bool has_certificate : {false, true}) {
    grpc::SslCredentialsOptions options{own("certs/sites/a/authority.pem")};
    if (has_certificate) {
      options.pem_private_key = own("foreign/sites/a/key.pem");
      options.pem_cert_chain = own("foreign/sites/a/certificate.pem");
    }
    grpc::ChannelArguments direct;
    direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto channel =
        grpc::CreateCustomChannel(to_string(address_), grpc::SslCredentials(options), direct);
    grpc::ClientContext context;
    EXPECT_EQ(open_stream(*channel, context)->Finish().error_code(), grpc::StatusCode::UNAVAILABLE);
    EXPECT_TRUE(coordinator.says(has_certificate ? "certificate verify failed"
                                                 : "peer did not return a certificate"));
  }
  EXPECT_THAT(coordinator.output(), HasSubstr("warning: refused a connection"));

  const auto b = identity("sites/b", rpc::Role::kClient);
  EXPECT_EQ(call(b, "a", "1").error_message(), "its certificate is that of 'b'");
  EXPECT_THAT(call(b, "b", "0").error_message(), HasSubstr("speaks version '0' of the protocol"));
  EXPECT_THAT(coordinator.output(), Not(HasSubstr("joined")));
  expect_others_carry_on(coordinator);
}

struct BadMessage {
  const char* name;
  Hooks hooks;
  /// What the site is told and, unless `logged` is set, what the coordinator logs.
  const char* reason;
  const char* logged = nullptr;
};

class BadMessages : public Refusals, public testing::WithParamInterface<BadMessage> {};

TEST_P(BadMessages, AreRefused) {
  Process& coordinator = serve();
  Process& site = join('c', {}, tap('c', GetParam().hooks).address());
  expect_others_carry_on(coordinator);
  EXPECT_TRUE(site.says(GetParam().reason));
  EXPECT_THAT(coordinator.output(),
              HasSubstr(fmt::format("Round 1: abandoned attempt 1 because of c: {}",
                                    GetParam().logged ? GetParam().logged : GetParam().reason)));
}

Hooks changing_the_kernel(void (*change)(wire::Piece&)) {
  return {.up = [=](const wire::Task& /*task*/, wire::FromSite& message) {
    if (message.piece().elements().size() == 5 * 24 * sizeof(float))
      change(*message.mutable_piece());
  }};
}

Hooks in_place_of_a_piece(const std::function<std::string()>& make) {
  return {.up_bytes = [=](const wire::FromSite& message, std::string& bytes) {
    if (message.has_piece()) bytes = make();
  }};
}

INSTANTIATE_TEST_SUITE_P(
    , BadMessages,
    testing::Values(
        BadMessage{"WrongShape", changing_the_kernel([](wire::Piece& piece) {
                     piece.mutable_shape()->mutable_dims()->SwapElements(0, 1);
                   }),
                   "expected a tensor of float32[5,24], got float32[24,5]"},
        BadMessage{"Malformed", in_place_of_a_piece([] { return "\x22\x7f cut off"; }),
                   "a message of 10 bytes is malformed"},
        BadMessage{"OutOfTurn", in_place_of_a_piece([] { return std::string("\x12\0", 2); }),
                   "expected a piece of a tensor, got an acceptance"},
        BadMessage{"Oversized", in_place_of_a_piece([] { return std::string(2'000'000, 'x'); }),
                   "a message of 2000000 bytes is past the limit of 1052672"},
        BadMessage{"FarOversized", in_place_of_a_piece([] { return std::string(17 << 20, 'x'); }),
                   "larger than max", "the link was lost"}),
    [](const auto& info) { return info.param.name; });

// AddressSanitizer ends a process in which `new` would throw.
#ifdef __SANITIZE_ADDRESS__
constexpr const char* kOutOfMemory = "the site's runner died, perhaps for want of memory";
#else
constexpr const char* kOutOfMemory = "the task needs more than the site's 200 megabytes";
#endif

struct Objection {
  const char* name;
  Words settings;
  const char* reason;
  /// What a dishonest coordinator would change.
  std::function<void(wire::ToSite&)> change;
};

class Objections : public Refusals, public testing::WithParamInterface<Objection> {};

TEST_P(Objections, KeepASitesResultsAtHome) {
  Process& coordinator = serve();
  const Tap& watcher =
      tap('c',
          {.down = [change = GetParam().change](const wire::Task& /*task*/, wire::ToSite& message) {
            if (change) change(message);
          }});
  Process& site = join('c', GetParam().settings, watcher.address());
  expect_others_carry_on(coordinator);
  EXPECT_THAT(coordinator.output(),
              HasSubstr(fmt::format("because of c: it declined: {}", GetParam().reason)));
  EXPECT_EQ(site.exit_code(), 0);
  EXPECT_THAT(site.output(), HasSubstr(GetParam().reason));
  EXPECT_THAT(audit('c'), HasSubstr(R"("event":"refused")"));
  EXPECT_THAT(watcher.uploads(), testing::IsEmpty());
}

/// Without a new hash, the site would see that.
void damage_program(wire::ToSite& message) {
  if (message.has_program()) message.mutable_program()->mutable_computation()->back() ^= 1;
}

std::function<void(wire::ToSite&)> with_batching(void (*change)(wire::Batching&)) {
  return [=](wire::ToSite& message) {
    if (message.has_task()) change(*message.mutable_task()->mutable_inputs(0)->mutable_batches());
  };
}

INSTANTIATE_TEST_SUITE_P(
    , Objections,
    testing::Values(
        Objection{"DisallowedOp",
                  {"policy.ops=['MatMul','Const']"},
                  "the site's policy does not allow these ops: "},
        Objection{"Unprotected",
                  {"policy.results=secure_or_noised", "policy.noise_multiplier=1"},
                  "the site's policy asks for a secure sum of at least 3 sites, but the task has "
                  "none; or for noise with a multiplier of at least 1, but the task has none"},
        Objection{"AnotherProgram", {}, "the program does not have the hash", damage_program},
        Objection{"TooLong",
                  {"policy.seconds=0.5"},
                  "the task ran past the site's limit of 0.5 seconds",
                  with_batching([](wire::Batching& work) { work.set_epochs(1'000'000'000); })},
        Objection{"TooLarge",
                  {"policy.megabytes=200"},
                  kOutOfMemory,
                  with_batching([](wire::Batching& work) {
                    work.set_steps(1);
                    work.set_batch_size(50'000'000);
                  })},
        Objection{"ModelOfTheWrongShape",
                  {},
                  "expected a tensor of float32[5,24], got float32[5,25]",
                  [](wire::ToSite& message) {
                    if (message.piece().elements().size() == 5 * 24 * sizeof(float))
                      message.mutable_piece()->mutable_shape()->set_dims(1, 25);
                  }}),
    [](const auto& info) { return info.param.name; });

TEST_F(Refusals, OfAProgramEndOnceItsHashAndItsOpsAreApproved) {
  Process& first = serve({"sites.wait=0.1"});
  Process& wary = join('c', {"policy.programs=[]"});
  ASSERT_TRUE(first.says("c declined the program"));
  expect_others_carry_on(first);
  const std::string hash = first.output().substr(first.output().find("hash is ") + 8, 64);
  EXPECT_EQ(wary.exit_code(), 0);
  EXPECT_THAT(wary.output(), HasSubstr("c.toml " + hash));
  EXPECT_TRUE(start({"inspect", folder_ / "c/refused" / (hash + ".pb")}).says("federated_sum"));

  const std::string log = audit('a');
  const size_t ops = log.find(R"("ops":)") + 6;
  start_afresh();
  Process& second = serve();
  join('a');
  join('b');
  join('c', {fmt::format("policy.programs=['{}']", hash),
             "policy.ops=" + log.substr(ops, log.find(']', ops) + 1 - ops)});
  ASSERT_EQ(second.exit_code(), 0);
  EXPECT_THAT(cohorts(), Each("abc"));
}

TEST_F(Refusals, OfBadDataDoNotQuoteItToTheCoordinator) {
  test::write_file(folder_ / "c.csv", test::read_file(folder_ / "c.csv") + "c,1,2,3,4,5,Mallory\n");
  Process& coordinator = serve();
  Process& site = join('c');
  expect_others_carry_on(coordinator);
  EXPECT_THAT(site.output(), HasSubstr("Mallory"));
  EXPECT_THAT(coordinator.output(), HasSubstr("its data could not be read as the encoding says"));
  EXPECT_THAT(coordinator.output(), Not(HasSubstr("Mallory")));
}

}  // namespace
}  // namespace hansa::sites
