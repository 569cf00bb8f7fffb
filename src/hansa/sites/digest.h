// Internal. Cryptographic hashes, by which programs, tasks and updates are known.
#pragma once

#include <sodium.h>

#include <string>
#include <string_view>

#include "hansa/tensor/tensor.h"

namespace hansa::sites {

/// BLAKE2b-256 of some fields, each after its length as eight little-endian bytes.
class Digest {
 public:
  /// The first field says what is hashed.
  explicit Digest(std::string_view label);

  Digest& add(std::string_view field);
  /// Its spec, and then its elements, which must be numbers or booleans.
  Digest& add_tensor(const Tensor& tensor);
  /// Of the fields so far, as 64 hexadecimal digits.
  std::string hex() const;

 private:
  crypto_generichash_state state_;
};

/// Whether the text is so many lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);
inline constexpr size_t kHashDigits = 64;

/// One that a user wrote, in lower case. Throws a `ValueError` if it is no hash.
std::string read_hash(std::string text);

/// What a site approves: the computation, and the encoding, which says what it reads.
std::string program_hash(std::string_view computation, std::string_view encoding);

}  // namespace hansa::sites
