#include "hansa/rpc/identity.h"

#include <openssl/err.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "hansa/base/error.h"
#include "hansa/base/file.h"
#include "hansa/rpc/openssl.h"

namespace hansa::rpc {
namespace {

namespace fs = std::filesystem;
using openssl::own;
using openssl::require;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string time_text(const ASN1_TIME* time) {
  return openssl::written(
      [&](BIO* out) { return ASN1_TIME_print_ex(out, time, ASN1_DTFLGS_ISO8601); });
}

Certificate read_current(const fs::path& folder, std::string_view name) {
  const fs::path file = folder / name;
  if (!exists(file)) {
    throw FileError(
        "{}: there is no such file; expected one party's folder from 'hansa certs', such as "
        "DIR/coordinator or DIR/sites/NAME",
        file.string());
  }
  Certificate certificate = Certificate::read(file);
  with_context([&] { return file.string(); }, [&] { certificate.check_dates(); });
  return certificate;
}

void check_issuer(const Certificate& certificate, const Certificate& authority, Role role) {
  const auto store = own(X509_STORE_new(), X509_STORE_free);
  const auto check = own(X509_STORE_CTX_new(), X509_STORE_CTX_free);
  require(X509_STORE_add_cert(store.get(), authority.handle()) == 1 &&
          X509_STORE_CTX_init(check.get(), store.get(), certificate.handle(), nullptr) == 1 &&
          X509_STORE_CTX_set_purpose(check.get(), role == Role::kServer
                                                      ? X509_PURPOSE_SSL_SERVER
                                                      : X509_PURPOSE_SSL_CLIENT) == 1);
  if (X509_verify_cert(check.get()) == 1) return;
  ERR_clear_error();
  const int fault = X509_STORE_CTX_get_error(check.get());
  if (fault == X509_V_ERR_INVALID_PURPOSE) {
    throw ValueError("this certificate is not for {}",
                     role == Role::kServer ? "a server; use the coordinator's folder"
                                           : "a client; use a site's folder");
  }
  throw ValueError("{} did not issue this certificate ({}); were two federations' files mixed?",
                   kAuthorityFile, X509_verify_cert_error_string(fault));
}

}  // namespace

void check_site_name(std::string_view name) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '.' || letter == '_' || letter == '-';
  };
  if (!name.empty() && name.size() <= ub_common_name && std::isalnum(*bytes_of(name)) &&
      std::ranges::all_of(name, is_plain)) {
    return;
  }
  // The name may come from another party.
  std::string shown(name.substr(0, ub_common_name + 1));
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return !std::isprint(letter); }, '?');
  throw ValueError(
      "expected a site's name of 1 to {} letters, digits, '.', '_' and '-' that starts with a "
      "letter or a digit, got '{}'",
      ub_common_name, shown);
}

Certificate Certificate::from_pem(std::string_view text) {
  X509* handle = PEM_read_bio_X509(openssl::reader(text).get(), nullptr, nullptr, nullptr);
  ERR_clear_error();
  if (handle == nullptr) throw ValueError("expected a certificate in PEM form");
  return Certificate(own(handle, X509_free));
}

Certificate Certificate::read(const fs::path& file) {
  const std::string text = openssl::read_pem_file(file);
  return with_context([&] { return file.string(); }, [&] { return from_pem(text); });
}

std::string Certificate::name() const {
  return openssl::common_name(X509_get_subject_name(handle()));
}

std::string Certificate::fingerprint() const {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  require(X509_digest(handle(), EVP_sha256(), digest.data(), nullptr) == 1);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

std::string Certificate::expiry() const { return time_text(X509_get0_notAfter(handle())); }

std::string Certificate::pem() const {
  return openssl::written([&](BIO* out) { return PEM_write_bio_X509(out, handle()); });
}

void Certificate::check_dates() const {
  if (X509_cmp_current_time(X509_get0_notAfter(handle())) <= 0) {
    throw ValueError("the certificate expired at {}; make new ones with 'hansa certs'", expiry());
  }
  if (X509_cmp_current_time(X509_get0_notBefore(handle())) >= 0) {
    throw ValueError("the certificate is valid only from {}; is this machine's clock right?",
                     time_text(X509_get0_notBefore(handle())));
  }
}

bool Certificate::verifies(std::string_view message, std::string_view signature) const {
  const auto context = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool verified = EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr,
                                             X509_get0_pubkey(handle())) == 1 &&
                        EVP_DigestVerify(context.get(), bytes_of(signature), signature.size(),
                                         bytes_of(message), message.size()) == 1;
  // gRPC reads this thread's queue of errors too.
  ERR_clear_error();
  return verified;
}

Identity::Identity(const fs::path& folder, Role role)
    : authority_(read_current(folder, kAuthorityFile)),
      certificate_(read_current(folder, kCertificateFile)) {
  with_context([&] { return (folder / kCertificateFile).string(); },
               [&] { check_issuer(certificate_, authority_, role); });
  key_ = openssl::read_key(folder / kKeyFile, certificate_.handle());
}

std::string Identity::key_pem() const { return openssl::key_pem(key_.get()); }

std::string Identity::sign(std::string_view message) const {
  const auto context = own(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  auto size = static_cast<size_t>(EVP_PKEY_get_size(key_.get()));
  std::string signature(size, '\0');
  require(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
          EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                         bytes_of(message), message.size()) == 1);
  signature.resize(size);
  return signature;
}

Pins read_pins(const fs::path& folder) {
  Pins pins;
  for (const std::string& entry : list_folder(folder / kPeersFolder)) {
    const fs::path file = folder / kPeersFolder / entry;
    if (file.extension() != ".pem") continue;
    const Certificate certificate = Certificate::read(file);
    const std::string name = certificate.name();
    with_context([&] { return file.string(); }, [&] { check_site_name(name); });
    if (name != file.stem()) {
      throw ValueError("{}: this is the certificate of '{}'; a pin is named after its site",
                       file.string(), name);
    }
    pins.emplace(name, certificate);
  }
  return pins;
}

}  // namespace hansa::rpc
