// The versions of the protocol, which parties that are already deployed speak.
#include <gmock/gmock.h>

#include "hansa/sites/digest.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/sum_terms.h"

namespace hansa::sites {
namespace {

using wire::FromSite;
using wire::ToSite;

template <typename Message>
Message parsed(const std::string& hex) {
  std::string bytes;
  for (size_t at = 0; at < hex.size(); at += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
  Message message;
  EXPECT_TRUE(message.ParseFromString(bytes));
  return message;
}

TEST(Version1, Task) {
  const ToSite message = parsed<ToSite>(
      "125a0a0172100319050000000000000020022a017032016c39070000000000000042150a130808100219090000"
      "0000000000200428013001420212004a0161521209000000000000f03f11000000000000004059060000000000"
      "0000");
  const wire::Task& task = message.task();
  EXPECT_EQ(fmt::format("{} {} {} {} {} {} {} {} {}", task.run(), task.round(), task.attempt(),
                        task.stage(), task.program(), task.layout(), task.random_key(),
                        join(task.roster()), task.state()),
            "r 3 5 2 p l 7 a 6");
  ASSERT_EQ(task.inputs_size(), 2);
  const wire::Batching& work = task.inputs(0).batches();
  EXPECT_EQ(fmt::format("{} {} {} {} {} {}", work.batch_size(), work.epochs(), work.shuffle_key(),
                        work.steps(), work.crop(), work.flip()),
            "8 2 9 4 1 true");
  EXPECT_TRUE(task.inputs(1).has_client_state());
  EXPECT_EQ(task.noise().clip_norm(), 1);
  EXPECT_EQ(task.noise().multiplier(), 2);

  // A site's ledger holds such hashes.
  const Tensor broadcast = Tensor::vector<int32_t>({1, 2});
  EXPECT_EQ(work_digest(task, {&broadcast, 1}),
            "ac831ebaddbe86b09964c1ec6d8e348b866c02d3f0d9b29f95f4c399780e8b56");
}

TEST(Version1, OtherMessages) {
  EXPECT_EQ(parsed<ToSite>("0a020801").welcome().version(), 1);
  const wire::Program program = parsed<ToSite>("1a060a0163120165").program();
  EXPECT_EQ(program.computation() + program.encoding(), "ce");
  const std::string seven = "220d080312030a01011a0407000000";
  EXPECT_EQ(parsed<ToSite>(seven).piece().shape().dims_size(), 1);
  EXPECT_EQ(elements_of(parsed<FromSite>(seven).piece()).item<int32_t>(), 7);
  EXPECT_TRUE(parsed<ToSite>("2a00").has_end());
  const rpc::KeyOffer offer =
      from_wire(parsed<ToSite>("320b0a090a016112016b1a0173").collect().offers().at(0));
  EXPECT_EQ(offer.site + offer.public_key + offer.signature, "aks");

  EXPECT_TRUE(parsed<FromSite>("0a00").has_program_wanted());
  EXPECT_TRUE(parsed<FromSite>("1200").has_accepted());
  const wire::Ready ready = parsed<FromSite>("1a070a030a01611001").ready();
  EXPECT_EQ(ready.offer().site(), "a");
  EXPECT_TRUE(ready.resampled());
  EXPECT_TRUE(parsed<FromSite>("2a00").has_end());
  EXPECT_EQ(parsed<FromSite>("32040a026e6f").refusal().reason(), "no");
}

TEST(Version2, AddsTheseFields) {
  EXPECT_EQ(parsed<ToSite>("3a030a0170").inquiry().program(), "p");
  EXPECT_TRUE(parsed<ToSite>("12026001").task().may_repeat());
  EXPECT_EQ(parsed<FromSite>("32021005").refusal().kind(), wire::Refusal::MEASURED);
  EXPECT_EQ(parsed<FromSite>("3a030a0168").assets_wanted().hashes(0), "h");
}

TEST(Version1, ProgramHash) {
  EXPECT_EQ(program_hash("code", "{}"),
            "f018662ed3a5c5458cc641c1a54733739a911bbc1bd3199f4a74a00a2f8b6c48");
}

}  // namespace
}  // namespace hansa::sites
