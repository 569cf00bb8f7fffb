#include "hansa/rpc/masks.h"

#include <cmath>
#include <set>

#include "hansa/tensor/dispatch.h"
#include "tests/rpc/federation.h"

namespace hansa::rpc {
namespace {

class MasksTest : public FederationTest {
 protected:
  MaskingKey key_of(const std::string& name, const SumContext& context) const {
    return {site(name), read_pins(site_folder(name)), context};
  }

  void start() {
    keys_.clear();
    offers_.clear();
    for (const std::string& name : context_.roster) {
      offers_.push_back(keys_.emplace_back(key_of(name, context_)).offer());
    }
  }

  std::vector<Masks> agreed() {
    start();
    std::vector<Masks> masks;
    for (MaskingKey& key : keys_) masks.push_back(key.agree(offers_));
    return masks;
  }

  SumContext context_{"run", 7, 1, {"c", "a", "b"}, "task"};
  std::vector<MaskingKey> keys_;
  std::vector<KeyOffer> offers_;
};

/// Pearson's statistic over equal parts of [0, modulus). With 12 or fewer parts, uniform values
/// pass 80 less than once in 10^11 times.
template <typename T>
double unevenness(const Tensor& tensor, long double modulus, int parts) {
  std::vector<double> counts(parts);
  for (const T element : tensor.values<T>()) {
    ++counts.at(static_cast<size_t>(std::make_unsigned_t<T>(element) * 1.0L * parts / modulus));
  }
  const double expected = static_cast<double>(tensor.size()) / parts;
  double statistic = 0;
  for (const double count : counts) statistic += (count - expected) * (count - expected) / expected;
  return statistic;
}

TEST_F(MasksTest, EachPartShortOfTheWholeIsUniformAndTheWholeIsTheTotal) {
  struct Case {
    DType dtype;
    Modulus modulus;
    int parts;
  };
  context_.roster = {"c", "a", "d", "b"};
  std::vector<Masks> masks = agreed();
  // Remainders of whole words would be far from uniform under three quarters of a power of two.
  for (const Case& each : std::vector<Case>{{DType::kInt32, {}, 8},
                                            {DType::kInt64, {}, 8},
                                            {DType::kUInt8, {}, 8},
                                            {DType::kInt8, 128, 8},
                                            {DType::kUInt8, 192, 12},
                                            {DType::kInt16, 11, 11},
                                            {DType::kInt32, 2, 2},
                                            {DType::kInt32, uint64_t{3} << 29, 12},
                                            {DType::kUInt64, uint64_t{3} << 62, 12}}) {
    SCOPED_TRACE(fmt::format("{} modulo {}", each.dtype, each.modulus.value_or(0)));
    dispatch(kIntegerTypes, each.dtype, [&]<typename T>() {
      const long double modulus = each.modulus ? *each.modulus : std::ldexp(1.0L, 8 * sizeof(T));
      const Tensor ones = Tensor::full(each.dtype, {100, 200}, 1);
      Tensor total = Tensor::zeros(each.dtype, ones.shape());
      for (Masks& site : masks) {
        const Tensor masked = site.apply(ones, each.modulus);
        EXPECT_LT(unevenness<T>(masked, modulus, each.parts), 80);
        total = add_masked(std::move(total), masked, each.modulus);
        if (&site == &masks.back()) break;
        EXPECT_LT(unevenness<T>(total, modulus, each.parts), 80);
      }
      const auto sum = static_cast<double>(4 % each.modulus.value_or(5));
      EXPECT_TRUE(identical(total, Tensor::full(each.dtype, ones.shape(), sum)));
      EXPECT_TRUE(identical(ones, Tensor::full(each.dtype, ones.shape(), 1)));
    });
  }
}

TEST_F(MasksTest, SumsWrapAroundAndAModulusMayBeOne) {
  Tensor wrapped = Tensor::vector<int8_t>({0, 0});
  Tensor nothing = Tensor::scalar(0);
  for (Masks& site : agreed()) {
    wrapped = add_masked(wrapped, site.apply(Tensor::vector<int8_t>({100, -3}), {}), {});
    nothing = add_masked(nothing, site.apply(Tensor::scalar(0), 1), 1);
  }
  EXPECT_THAT(wrapped.to_vector<int8_t>(), testing::ElementsAre(44, -9));
  EXPECT_EQ(nothing.item<int32_t>(), 0);
}

TEST_F(MasksTest, NoMaskComesTwice) {
  std::set<int64_t> seen;
  for (int attempt = 0; attempt < 2; ++attempt) {
    std::vector<Masks> masks = agreed();
    for (int call = 0; call < 2; ++call) {
      const Tensor masked = masks[0].apply(Tensor::zeros(DType::kInt64, {2000}), {});
      for (const int64_t element : masked.values<int64_t>()) seen.insert(element);
    }
  }
  EXPECT_EQ(seen.size(), 8000);
  EXPECT_THAT([&] { keys_[0].agree(offers_); }, is_refused_with("used already"));
}

TEST_F(MasksTest, AForgedKeyIsRefused) {
  const auto expect_refused = [&](const std::function<void(KeyOffer&)>& forge) {
    start();
    EXPECT_TRUE(is_signed(offers_[1], context_, site("a").certificate()));
    forge(offers_[1]);
    EXPECT_FALSE(is_signed(offers_[1], context_, site("a").certificate()));
    EXPECT_THAT([&] { keys_[0].agree(offers_); }, is_refused_with("the key of 'a' is not signed"));
  };
  expect_refused([](KeyOffer& offer) { offer.public_key[3] ^= 1; });
  expect_refused([](KeyOffer& offer) { offer.public_key.clear(); });
  expect_refused([](KeyOffer& offer) { offer.signature.clear(); });
  expect_refused([&](KeyOffer& offer) {
    offer = MaskingKey(site("a", "foreign"), read_pins(site_folder("a")), context_).offer();
  });
  for (const SumContext& other : std::vector<SumContext>{{"ran", 7, 1, {"c", "a", "b"}, "task"},
                                                         {"run", 8, 1, {"c", "a", "b"}, "task"},
                                                         {"run", 7, 2, {"c", "a", "b"}, "task"},
                                                         {"run", 7, 1, {"c", "a", "d"}, "task"},
                                                         {"run", 7, 1, {"c", "a", "b"}, "tusk"}}) {
    expect_refused([&](KeyOffer& offer) { offer = key_of("a", other).offer(); });
  }
}

TEST_F(MasksTest, TheAuthorityCannotReplaceAPinnedSite) {
  start();
  std::filesystem::remove_all(folder_ / "ours/sites");
  std::filesystem::remove(folder_ / "ours/authority/issued/a.pem");
  add_sites(folder_ / "ours", {{"a"}});
  offers_[1] = MaskingKey(site("a"), read_pins(site_folder("a")), context_).offer();
  EXPECT_THAT([&] { keys_[0].agree(offers_); }, is_refused_with("the key of 'a' is not signed"));
}

TEST_F(MasksTest, ARosterNeedsThreePinnedSitesAndAKeyFromEach) {
  for (const auto& [roster, reason] : std::map<std::vector<std::string>, std::string>{
           {{"a", "b"}, "at least 3 sites, got 2"},
           {{"a", "b", "b"}, "'b' twice"},
           {{"b", "c", "d"}, "'a' is not on the roster"},
           {{"a", "b", "c\n"}, "got 'c?'"},
           {{"a", "b", "stranger"}, "'stranger' is in a secure sum, but is not pinned"}}) {
    const SumContext context{.roster = roster};
    EXPECT_THAT([&] { key_of("a", context); }, is_refused_with(reason));
  }
  start();
  offers_.pop_back();
  EXPECT_THAT([&] { keys_[0].agree(offers_); }, is_refused_with("a key from each of c, a, b"));
}

TEST_F(MasksTest, ValuesThatDoNotFitAreRefused) {
  Masks masks = std::move(agreed()[0]);
  const Tensor zero = Tensor::scalar(0);
  EXPECT_THAT([&] { masks.apply(Tensor::scalar(5), 5); }, is_refused_with("outside [0, 5)"));
  EXPECT_THAT([&] { masks.apply(zero, uint64_t{1} << 32); }, is_refused_with("cannot hold"));
  EXPECT_THAT([&] { masks.apply(Tensor::scalar(1.0F), {}); }, is_refused_with("float32"));
  EXPECT_THAT([&] { add_masked(zero, Tensor::scalar(-1), 5); }, is_refused_with("outside [0, 5)"));
  EXPECT_THAT([&] { add_masked(zero, zero.reshaped({1}), 5); }, is_refused_with("got int32[1]"));
}

}  // namespace
}  // namespace hansa::rpc
