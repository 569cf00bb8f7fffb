#include "hansa/rpc/transport.h"

#include <grpc/support/log.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <atomic>

#include "hansa/base/error.h"
#include "hansa/rpc/openssl.h"

namespace hansa::rpc {
namespace {

using openssl::own;
using openssl::require;

void check_may_go_without_tls(const Address& address) {
  if (is_loopback(address)) return;
  throw ValueError(
      "{} is not a loopback address, so it needs TLS; make certificates with 'hansa certs', and "
      "name this party's folder of them",
      address);
}

std::shared_ptr<grpc::ServerCredentials> server_credentials(const Identity& identity) {
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = identity.authority().pem();
  options.pem_key_cert_pairs.push_back({identity.key_pem(), identity.certificate().pem()});
  return grpc::SslServerCredentials(options);
}

void use_identity(SSL_CTX* context, const Address& address, const Identity& identity) {
  const std::string text = identity.key_pem();
  const auto key =
      own(PEM_read_bio_PrivateKey(openssl::reader(text).get(), nullptr, nullptr, nullptr),
          EVP_PKEY_free);
  X509_VERIFY_PARAM* expected = SSL_CTX_get0_param(context);
  const char* host = address.host.c_str();
  constexpr unsigned char kHttp2[] = {2, 'h', '2'};
  require(SSL_CTX_use_certificate(context, identity.certificate().handle()) == 1 &&
          SSL_CTX_use_PrivateKey(context, key.get()) == 1 &&
          X509_STORE_add_cert(SSL_CTX_get_cert_store(context), identity.authority().handle()) ==
              1 &&
          SSL_CTX_set_alpn_protos(context, kHttp2, sizeof(kHttp2)) == 0 &&
          (is_ip_address(address.host) ? X509_VERIFY_PARAM_set1_ip_asc(expected, host)
                                       : X509_VERIFY_PARAM_set1_host(expected, host, 0)) == 1);
}

std::atomic<void (*)(std::string_view)> grpc_log = nullptr;

}  // namespace

Listener listen(grpc::ServerBuilder& builder, const Address& address,
                const std::optional<Identity>& identity) {
  if (!identity) check_may_go_without_tls(address);
  // Otherwise a second server would share the port, and get some of the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  builder.AddListeningPort(
      to_string(address),
      identity ? server_credentials(*identity) : grpc::InsecureServerCredentials(), &port);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server || port <= 0) {
    throw ExecutionError(
        "cannot listen on {}; is the port taken, or the address not this machine's?", address);
  }
  return {std::move(server), {address.host, port}};
}

std::shared_ptr<grpc::Channel> dial(const Address& address, const std::optional<Identity>& identity,
                                    grpc::ChannelArguments arguments) {
  if (!identity) check_may_go_without_tls(address);
  if (is_loopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Settings do not come from DNS.
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  return grpc::CreateCustomChannel(
      "dns:///" + to_string(address),
      identity ? grpc::SslCredentials({identity->authority().pem(), identity->key_pem(),
                                       identity->certificate().pem()})
               : grpc::InsecureChannelCredentials(),
      arguments);
}

std::optional<Certificate> peer_certificate(const grpc::ServerContext& context) {
  const auto peer = context.auth_context();
  if (!peer) return std::nullopt;
  const auto found = peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  if (found.empty()) return std::nullopt;
  return Certificate::from_pem({found[0].data(), found[0].size()});
}

std::optional<std::string> find_refusal(const Address& address,
                                        const std::optional<Identity>& identity) {
  constexpr int kSeconds = 5;
  const auto context = own(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (identity) use_identity(context.get(), address, *identity);
  const auto link = own(BIO_new_ssl_connect(context.get()), BIO_free_all);
  SSL* session = nullptr;
  require(BIO_get_ssl(link.get(), &session) == 1 &&
          BIO_set_conn_hostname(link.get(), to_string(address).c_str()) == 1);
  BIO_do_connect_retry(link.get(), kSeconds, -1);
  bool has_no_tls = false;
  while (const auto fault = ERR_get_error()) {
    has_no_tls |=
        ERR_GET_LIB(fault) == ERR_LIB_SSL && ERR_GET_REASON(fault) == SSL_R_WRONG_VERSION_NUMBER;
  }
  if (has_no_tls && identity) return fmt::format("the server at {} does not use TLS", address);
  const auto verdict = SSL_get_verify_result(session);
  if (verdict == X509_V_OK) return std::nullopt;
  if (!identity)
    return fmt::format(
        "the server at {} asks for a certificate; get this party's folder from whoever ran 'hansa "
        "certs'",
        address);
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return fmt::format(
        "the certificate of the server at {} is not for '{}'; dial a host that 'hansa certs new' "
        "was given",
        address, address.host);
  }
  return fmt::format(
      "{} does not vouch for the server at {} ({}); are these certificates another federation's?",
      kAuthorityFile, address, X509_verify_cert_error_string(verdict));
}

void route_grpc_log(void (*log)(std::string_view message)) {
  grpc_log = log;
  gpr_set_log_function([](gpr_log_func_args* entry) { grpc_log.load()(entry->message); });
}

}  // namespace hansa::rpc
