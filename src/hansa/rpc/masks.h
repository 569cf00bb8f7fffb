// Internal. The pairwise masks of a secure sum between real sites.
//
// Each site makes a `MaskingKey` and sends its offer to the coordinator, which passes all of them
// to every site. Each site then agrees on `Masks`, and sends its tensors through them. Every pair
// of sites shares a stream that one adds and the other subtracts, so only the sum over the whole
// roster means anything. Nothing can unmask a part of it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hansa/rpc/identity.h"
#include "hansa/tensor/tensor.h"

namespace hansa::rpc {

/// With two, each could subtract its own input from the total.
inline constexpr size_t kFewestMaskedSites = 3;

/// What the sites of one sum must agree on. An offer made under another context is refused.
struct SumContext {
  std::string run;
  uint64_t round = 0;
  uint64_t attempt = 0;
  /// The sites' names, in an order that all share.
  std::vector<std::string> roster;
  /// Any bytes. If they hold a digest of the program and of the broadcast values, a coordinator
  /// cannot single a site out by giving the others a different model.
  std::string task;
};

/// A public X25519 key, signed with the key of the site's certificate.
struct KeyOffer {
  std::string site;
  std::string public_key;
  std::string signature;
};

/// Whether the holder of `certificate` made the offer, under this context.
bool is_signed(const KeyOffer& offer, const SumContext& context, const Certificate& certificate);

/// Nothing means 2 to the power of the dtype's bits: sums wrap around, as Hansa's own do.
using Modulus = std::optional<uint64_t>;

namespace internal {
/// Bytes that are wiped when they go.
struct Secret {
  ~Secret();
  std::array<unsigned char, 32> bytes{};
};
}  // namespace internal

/// It cannot be copied, so no mask is used twice.
class Masks {
 public:
  Masks(Masks&&) = default;
  Masks& operator=(Masks&&) = default;

  /// Adds new masks to an integer tensor, whose elements are then uniform below the modulus. It
  /// works in place if nothing shares the tensor, and needs a few kilobytes beside it. The sites'
  /// n-th calls cancel if their dtypes, sizes and moduli are the same, so a tensor may go whole or
  /// in pieces. Throws a `ValueError` for an element outside [0, modulus).
  Tensor apply(Tensor values, Modulus modulus);

 private:
  friend class MaskingKey;
  Masks() = default;

  struct Pair {
    internal::Secret key;
    bool subtracts = false;
  };
  std::vector<Pair> pairs_;
  uint64_t calls_ = 0;
};

/// One site's key for one attempt.
class MaskingKey {
 public:
  /// Throws a `ValueError` unless the roster has at least three names, each once, with this site's
  /// among them and a pin for each of the others.
  MaskingKey(const Identity& identity, const Pins& pins, SumContext context);
  MaskingKey(MaskingKey&&) = default;
  MaskingKey& operator=(MaskingKey&&) = default;

  const KeyOffer& offer() const { return offer_; }

  /// Takes the offers of the whole roster, in its order, and wipes the key: it works once. Throws a
  /// `ValueError` that names the site if an offer is not signed by its pin under this context.
  Masks agree(std::span<const KeyOffer> offers);

 private:
  SumContext context_;
  Pins pins_;
  KeyOffer offer_;
  std::unique_ptr<internal::Secret> secret_;
};

/// At the coordinator: `total + masked`. Throws a `ValueError` if the dtypes or the shapes differ,
/// or for an element outside [0, modulus).
Tensor add_masked(Tensor total, const Tensor& masked, Modulus modulus);

}  // namespace hansa::rpc
