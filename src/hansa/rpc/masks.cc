#include "hansa/rpc/masks.h"

#include <sodium.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <set>
#include <utility>

#include "hansa/base/error.h"
#include "hansa/tensor/dispatch.h"

namespace hansa::rpc {
namespace {

using internal::Secret;

static_assert(std::endian::native == std::endian::little, "masks are read as little-endian words");

/// Fields, each after its length, so that no two lists of them give the same bytes.
class Transcript {
 public:
  explicit Transcript(std::string_view label) { add(label); }

  Transcript& add(uint64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof(number));
    return *this;
  }
  Transcript& add(std::string_view text) {
    add(text.size());
    bytes_ += text;
    return *this;
  }
  Transcript& add(const SumContext& context) {
    add(context.run).add(context.round).add(context.attempt).add(context.roster.size());
    for (const std::string& site : context.roster) add(site);
    return add(context.task);
  }

  const std::string& bytes() const { return bytes_; }

  /// BLAKE2b of the fields, under `key`.
  Secret derive(const Secret& key) const {
    Secret derived;
    crypto_generichash(derived.bytes.data(), derived.bytes.size(),
                       reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size(),
                       key.bytes.data(), key.bytes.size());
    return derived;
  }

 private:
  std::string bytes_;
};

std::string signed_part(const SumContext& context, const KeyOffer& offer) {
  return Transcript("hansa secure sum 1: offer")
      .add(context)
      .add(offer.site)
      .add(offer.public_key)
      .bytes();
}

/// The integers from zero to `largest`, held in the unsigned type `U`.
template <typename U>
struct Ring {
  U largest;

  U add(U a, U b) const { return static_cast<U>(a > largest - b ? a - (largest - b) - 1 : a + b); }
  U negate(U a) const { return static_cast<U>(a == 0 ? 0 : largest - a + 1); }
};

/// Adds ChaCha20's words to `values`. A word past the modulus is skipped, since its remainder would
/// favour small numbers.
template <typename U>
void add_stream(const Secret& key, bool subtracts, Ring<U> ring, std::span<U> values) {
  constexpr size_t kBytes = 4096;
  constexpr size_t kBlockBytes = 64;
  static constexpr std::array<unsigned char, kBytes> kZeros{};
  // Each key makes one stream.
  constexpr std::array<unsigned char, crypto_stream_chacha20_NONCEBYTES> kNonce{};
  const auto bits = static_cast<U>(
      ring.largest == 0 ? 0 : std::numeric_limits<U>::max() >> std::countl_zero(ring.largest));
  std::array<U, kBytes / sizeof(U)> words;
  size_t done = 0;
  for (uint64_t block = 0; done < values.size(); block += kBytes / kBlockBytes) {
    crypto_stream_chacha20_xor_ic(reinterpret_cast<unsigned char*>(words.data()), kZeros.data(),
                                  kBytes, kNonce.data(), block, key.bytes.data());
    for (size_t index = 0; index < words.size() && done < values.size(); ++index) {
      const U mask = words[index] & bits;
      if (mask > ring.largest) continue;
      values[done] = ring.add(values[done], subtracts ? ring.negate(mask) : mask);
      ++done;
    }
  }
  sodium_memzero(words.data(), kBytes);
}

/// Throws unless the modulus suits `T` and every element is below it.
template <typename T>
Ring<std::make_unsigned_t<T>> checked_ring(const Tensor& values, Modulus modulus) {
  using U = std::make_unsigned_t<T>;
  if (!modulus) return {std::numeric_limits<U>::max()};
  if (*modulus == 0 || !std::in_range<T>(*modulus - 1)) {
    throw ValueError("{} cannot hold the remainders of the modulus {}", values.dtype(), *modulus);
  }
  // The message may be sent to another party, so it does not show the element.
  if (!std::ranges::all_of(values.values<T>(), [&](T element) {
        return std::cmp_greater_equal(element, 0) && std::cmp_less(element, *modulus);
      })) {
    throw ValueError("an element of a secure sum is outside [0, {})", *modulus);
  }
  return {static_cast<U>(*modulus - 1)};
}

template <typename U>
std::span<U> writable(Tensor& tensor) {
  if (!tensor.is_unique()) tensor = tensor.clone();
  return {static_cast<U*>(tensor.mutable_raw()), tensor.size()};
}

}  // namespace

bool is_signed(const KeyOffer& offer, const SumContext& context, const Certificate& certificate) {
  return offer.site == certificate.name() && offer.public_key.size() == crypto_scalarmult_BYTES &&
         certificate.verifies(signed_part(context, offer), offer.signature);
}

Secret::~Secret() { sodium_memzero(bytes.data(), bytes.size()); }

Tensor Masks::apply(Tensor values, Modulus modulus) {
  // One that was moved from would send the values in the clear.
  HANSA_CHECK(pairs_.size() + 1 >= kFewestMaskedSites);
  dispatch(kIntegerTypes, values.dtype(), [&]<typename T>() {
    using U = std::make_unsigned_t<T>;
    const Ring<U> ring = checked_ring<T>(values, modulus);
    // If two sites were told different moduli, their masks are unrelated.
    Transcript use("hansa secure sum 1: stream");
    use.add(calls_++).add(sizeof(U)).add(ring.largest).add(values.size());
    const std::span<U> elements = writable<U>(values);
    for (const Pair& pair : pairs_)
      add_stream(use.derive(pair.key), pair.subtracts, ring, elements);
  });
  return values;
}

MaskingKey::MaskingKey(const Identity& identity, const Pins& pins, SumContext context)
    : context_(std::move(context)), offer_{identity.name()}, secret_(std::make_unique<Secret>()) {
  std::set<std::string> seen;
  for (const std::string& site : context_.roster) {
    check_site_name(site);
    if (!seen.insert(site).second) throw ValueError("a secure sum lists the site '{}' twice", site);
    if (site == offer_.site) continue;
    const auto pin = pins.find(site);
    if (pin == pins.end()) {
      throw ValueError(
          "the site '{}' is in a secure sum, but is not pinned here; if you trust it, put its "
          "certificate in {}/{}.pem",
          site, kPeersFolder, site);
    }
    with_context([&] { return fmt::format("the pin of '{}'", site); },
                 [&] { pin->second.check_dates(); });
    pins_.insert(*pin);
  }
  if (!seen.contains(offer_.site)) {
    throw ValueError("the site '{}' is not on the roster of this secure sum", offer_.site);
  }
  if (seen.size() < kFewestMaskedSites) {
    throw ValueError("a secure sum needs at least {} sites, got {}", kFewestMaskedSites,
                     seen.size());
  }
  if (sodium_init() < 0) throw ExecutionError("libsodium, which makes masks, could not start");
  randombytes_buf(secret_->bytes.data(), secret_->bytes.size());
  offer_.public_key.resize(crypto_scalarmult_BYTES);
  crypto_scalarmult_base(reinterpret_cast<unsigned char*>(offer_.public_key.data()),
                         secret_->bytes.data());
  offer_.signature = identity.sign(signed_part(context_, offer_));
}

Masks MaskingKey::agree(std::span<const KeyOffer> offers) {
  const std::unique_ptr<Secret> secret = std::move(secret_);
  if (!secret) throw ValueError("the key of this attempt at a secure sum has been used already");
  if (!std::ranges::equal(offers, context_.roster, {}, &KeyOffer::site)) {
    throw ValueError("expected a key from each of {}, in that order", join(context_.roster));
  }
  // With every key in it, masks cancel only if all sites were shown the same ones.
  Transcript whole("hansa secure sum 1: pair");
  whole.add(context_);
  for (const KeyOffer& offer : offers) {
    const bool is_genuine = offer.site == offer_.site
                                ? offer.public_key == offer_.public_key
                                : is_signed(offer, context_, pins_.at(offer.site));
    if (!is_genuine) {
      throw ValueError(
          "the key of '{}' is not signed by its pinned certificate for this attempt at a secure "
          "sum; it is forged, or that site was given another task",
          offer.site);
    }
    whole.add(offer.public_key);
  }
  Masks masks;
  for (const KeyOffer& offer : offers) {
    if (offer.site == offer_.site) continue;
    Secret shared;
    if (crypto_scalarmult(shared.bytes.data(), secret->bytes.data(),
                          reinterpret_cast<const unsigned char*>(offer.public_key.data())) != 0) {
      throw ValueError("the key of '{}' is one of those that keep no secret", offer.site);
    }
    masks.pairs_.push_back({whole.derive(shared), offer.site < offer_.site});
  }
  return masks;
}

Tensor add_masked(Tensor total, const Tensor& masked, Modulus modulus) {
  if (total.spec() != masked.spec()) {
    throw ValueError("expected a masked {}, got {}", total.spec(), masked.spec());
  }
  dispatch(kIntegerTypes, total.dtype(), [&]<typename T>() {
    using U = std::make_unsigned_t<T>;
    checked_ring<T>(total, modulus);
    const Ring<U> ring = checked_ring<T>(masked, modulus);
    const T* next = masked.data<T>();
    for (U& element : writable<U>(total)) element = ring.add(element, static_cast<U>(*next++));
  });
  return total;
}

}  // namespace hansa::rpc
