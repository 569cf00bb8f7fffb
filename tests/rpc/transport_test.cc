#include "hansa/rpc/transport.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>

#include <csignal>
#include <cstdlib>

#include "tests/rpc/federation.h"

namespace hansa::rpc {
namespace {

using google::protobuf::StringValue;
using grpc::internal::RpcMethod;
using testing::HasSubstr;
using testing::Optional;

constexpr const char* kMethod = "/test/WhoAmI";

class WhoAmI : public grpc::Service {
 public:
  WhoAmI() {
    const auto answer = [](WhoAmI*, grpc::ServerContext* call, const StringValue*,
                           StringValue* name) {
      const std::optional<Certificate> peer = peer_certificate(*call);
      name->set_value(peer ? peer->name() : "nobody");
      return grpc::Status::OK;
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        kMethod, RpcMethod::NORMAL_RPC,
        new grpc::internal::RpcMethodHandler<WhoAmI, StringValue, StringValue>(answer, this)));
  }
};

std::string ask(const std::shared_ptr<grpc::Channel>& channel) {
  grpc::ClientContext call;
  StringValue name;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel.get(), RpcMethod(kMethod, RpcMethod::NORMAL_RPC), &call, StringValue(), &name);
  return status.ok() ? name.value() : "refused";
}

class TransportTest : public FederationTest {
 protected:
  TransportTest() { std::signal(SIGPIPE, SIG_IGN); }

  Listener start(const Address& address, const std::optional<Identity>& identity) {
    grpc::ServerBuilder builder;
    builder.RegisterService(services_.emplace_back(std::make_unique<WhoAmI>()).get());
    return listen(builder, address, identity);
  }

  std::vector<std::unique_ptr<WhoAmI>> services_;
};

TEST(AddressTest, ParsesAndKnowsLoopback) {
  for (const auto& [text, loopback] : std::map<std::string, bool>{{"localhost:1", true},
                                                                  {"127.9.0.1:65535", true},
                                                                  {"[::1]:0", true},
                                                                  {"[::]:1", false},
                                                                  {"0.0.0.0:1", false},
                                                                  {"128.0.0.1:1", false},
                                                                  {"localhost.example:1", false},
                                                                  {"127.0.0.1.example:1", false}}) {
    EXPECT_EQ(to_string(parse_address(text)), text);
    EXPECT_EQ(is_loopback(parse_address(text)), loopback) << text;
  }
  for (const char* text : {"", "host", ":1", "host:", "host:65536", "host:-1", "host:1x", "::1:1",
                           "[host]:1", "[a:b]:1", "http://host:1", "a b:1"}) {
    EXPECT_THROW(parse_address(text), ValueError) << text;
  }
}

TEST_F(TransportTest, OnlyTheFederationsSitesAreAdmitted) {
  const Listener listener = start({"127.0.0.1", 0}, coordinator());
  const Address& address = listener.address;
  const Identity foreign = site("a", "foreign");
  // These two trust the server, so it is the server that refuses.
  for (const grpc::SslCredentialsOptions& options : std::vector<grpc::SslCredentialsOptions>{
           {coordinator().authority().pem()},
           {coordinator().authority().pem(), foreign.key_pem(), foreign.certificate().pem()}}) {
    grpc::ChannelArguments direct;
    direct.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    EXPECT_EQ(ask(CreateCustomChannel(to_string(address), SslCredentials(options), direct)),
              "refused");
  }
  EXPECT_EQ(ask(dial(address, foreign)), "refused");
  EXPECT_THAT(find_refusal(address, foreign), Optional(HasSubstr("another federation's")));
  EXPECT_EQ(ask(dial(address, {})), "refused");
  EXPECT_THAT(find_refusal(address, {}), Optional(HasSubstr("asks for a certificate")));

  EXPECT_EQ(ask(dial(address, site("a"))), "a");
  EXPECT_EQ(ask(dial({"localhost", address.port}, site("b"))), "b");
  EXPECT_EQ(find_refusal(address, site("a")), std::nullopt);
}

TEST_F(TransportTest, TheServerMustBeCertifiedForTheHost) {
  const Listener listener = start({"127.0.0.2", 0}, coordinator());
  EXPECT_EQ(ask(dial(listener.address, site("a"))), "refused");
  EXPECT_THAT(find_refusal(listener.address, site("a")),
              Optional(HasSubstr("is not for '127.0.0.2'")));
}

TEST_F(TransportTest, OnlyLoopbackGoesWithoutTls) {
  const Listener listener = start({"127.0.0.1", 0}, {});
  EXPECT_EQ(ask(dial(listener.address, {})), "nobody");
  EXPECT_EQ(find_refusal(listener.address, {}), std::nullopt);
  EXPECT_EQ(ask(dial(listener.address, site("a"))), "refused");
  const Address any{"0.0.0.0", listener.address.port};
  EXPECT_THAT([&] { start(any, {}); }, is_refused_with("needs TLS"));
  EXPECT_THAT([&] { dial(any, {}); }, is_refused_with("needs TLS"));
}

TEST_F(TransportTest, APortIsNotSharedAndLoopbackTakesNoProxy) {
  const Listener listener = start({"127.0.0.1", 0}, {});
  EXPECT_THAT([&] { start(listener.address, {}); }, is_refused_with("is the port taken"));
  // The server is no proxy, so a call through it would fail.
  setenv("grpc_proxy", ("http://" + to_string(listener.address)).c_str(), 1);
  setenv("no_grpc_proxy", "example.org", 1);
  EXPECT_EQ(ask(dial(listener.address, {})), "nobody");
  unsetenv("grpc_proxy");
}

}  // namespace
}  // namespace hansa::rpc
