#include "hansa/sites/digest.h"

#include <array>
#include <cctype>

namespace hansa::sites {

Digest::Digest(std::string_view label) {
  if (sodium_init() < 0) throw ExecutionError("libsodium, which makes hashes, could not start");
  crypto_generichash_init(&state_, nullptr, 0, kHashDigits / 2);
  add(label);
}

Digest& Digest::add(std::string_view field) {
  const uint64_t length = field.size();
  crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(&length),
                            sizeof(length));
  crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(field.data()), length);
  return *this;
}

Digest& Digest::add_tensor(const Tensor& tensor) {
  return add(to_string(tensor.spec()))
      .add({static_cast<const char*>(tensor.raw()), tensor.bytes()});
}

std::string Digest::hex() const {
  crypto_generichash_state copy = state_;
  std::array<unsigned char, kHashDigits / 2> bytes;
  crypto_generichash_final(&copy, bytes.data(), bytes.size());
  std::array<char, kHashDigits + 1> text;
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), bytes.size());
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string read_hash(std::string text) {
  for (char& digit : text) digit = static_cast<char>(std::tolower(static_cast<uint8_t>(digit)));
  if (is_hex(text, kHashDigits)) return text;
  throw ValueError("expected {} hexadecimal digits, got {:?}", kHashDigits, text);
}

std::string program_hash(std::string_view computation, std::string_view encoding) {
  return Digest("hansa sites 1: program").add(computation).add(encoding).hex();
}

}  // namespace hansa::sites
