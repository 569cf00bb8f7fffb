#include "hansa/rpc/openssl.h"

#include <openssl/err.h>

#include "hansa/base/error.h"
#include "hansa/base/file.h"

namespace hansa::rpc::openssl {

void require(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  throw ExecutionError("OpenSSL failed: {}", reason != nullptr ? reason : "it gave no reason");
}

std::shared_ptr<BIO> reader(std::string_view text) {
  return own(BIO_new_mem_buf(text.empty() ? "" : text.data(), static_cast<int>(text.size())),
             BIO_free_all);
}

std::string written(const std::function<int(BIO*)>& write) {
  const auto memory = own(BIO_new(BIO_s_mem()), BIO_free_all);
  require(write(memory.get()) > 0);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(memory.get(), &data));
  return {data, size};
}

std::string read_pem_file(const std::filesystem::path& file) {
  return read_small_file(file, int64_t{1} << 20);
}

std::shared_ptr<EVP_PKEY> read_key(const std::filesystem::path& file, X509* certificate) {
  const std::string text = read_pem_file(file);
  // Otherwise OpenSSL would ask at the terminal.
  const auto no_password = [](char*, int, int, void*) { return -1; };
  std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader(text).get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  const bool matches = key && X509_check_private_key(certificate, key.get()) == 1;
  ERR_clear_error();
  if (!key) {
    throw ValueError("{}: expected a private key in PEM form, with no password", file.string());
  }
  if (!matches) {
    throw ValueError(
        "{}: this is not the key of the certificate beside it; were two parties' files mixed?",
        file.string());
  }
  return key;
}

std::string key_pem(const EVP_PKEY* key) {
  return written([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr);
  });
}

std::string common_name(const X509_NAME* subject) {
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0) return {};
  const ASN1_STRING* name = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index));
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(name)),
          static_cast<size_t>(ASN1_STRING_length(name))};
}

}  // namespace hansa::rpc::openssl
