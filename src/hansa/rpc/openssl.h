// Internal. What this folder's uses of OpenSSL share.
#pragma once

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace hansa::rpc::openssl {

/// Throws an `ExecutionError` with OpenSSL's reason, for a call that no input should make fail.
void require(bool succeeded);

template <typename T>
std::shared_ptr<T> own(T* handle, void (*release)(T*)) {
  require(handle != nullptr);
  return {handle, release};
}

/// `text` must outlive it.
std::shared_ptr<BIO> reader(std::string_view text);
/// What `write` writes. It returns a positive number on success.
std::string written(const std::function<int(BIO*)>& write);

std::string read_pem_file(const std::filesystem::path& file);
/// Throws a `ValueError` unless it is the key of `certificate`, which was read from beside it.
std::shared_ptr<EVP_PKEY> read_key(const std::filesystem::path& file, X509* certificate);
std::string key_pem(const EVP_PKEY* key);

/// Empty unless there is exactly one.
std::string common_name(const X509_NAME* subject);

}  // namespace hansa::rpc::openssl
