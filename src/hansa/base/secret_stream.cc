#include "hansa/base/secret_stream.h"

#include <sodium.h>

#include "hansa/base/error.h"

namespace hansa {
namespace {

/// Also chooses the vector code.
void start_sodium() {
  static const int status = sodium_init();
  if (status < 0) throw ExecutionError("libsodium, which draws privacy noise, could not start");
}

}  // namespace

SecretStream::SecretStream() {
  start_sodium();
  randombytes_buf(key_.data(), key_.size());
}

SecretStream::SecretStream(std::span<const uint64_t> words) {
  start_sodium();
  crypto_generichash(key_.data(), key_.size(), reinterpret_cast<const unsigned char*>(words.data()),
                     words.size_bytes(), nullptr, 0);
}

SecretStream::~SecretStream() { sodium_memzero(key_.data(), key_.size()); }

void SecretStream::fill(std::span<uint32_t> words) {
  const uint64_t nonce = fills_++;
  static_assert(sizeof(nonce) == crypto_stream_chacha20_NONCEBYTES);
  static_assert(sizeof(key_) == crypto_stream_chacha20_KEYBYTES);
  crypto_stream_chacha20(reinterpret_cast<unsigned char*>(words.data()), words.size_bytes(),
                         reinterpret_cast<const unsigned char*>(&nonce), key_.data());
}

double SecretStream::uniform() {
  if (spare_count_ == 0) {
    fill(spare_);
    spare_count_ = spare_.size();
  }
  spare_count_ -= 2;
  const uint64_t bits = uint64_t{spare_[spare_count_]} << 32 | spare_[spare_count_ + 1];
  return (static_cast<double>(bits) + 0.5) * 0x1p-64;
}

}  // namespace hansa
