#include "hansa/program/fit_model.h"

#include <gmock/gmock.h>

#include "hansa/language/computation.h"
#include "hansa/runtime/runtime.h"
#include "hansa/types/type_parser.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// The tensors of the model's batch, as text.
std::string fitted(const char* given, const char* wanted, const std::vector<Tensor>& leaves) {
  const Type type = parse_type(given);
  const Computation convert = local_computation(type, fit_batch(type, parse_type(wanted)));
  EXPECT_EQ(convert.type().result(), parse_type(wanted));
  std::vector<std::string> texts;
  for (const Tensor& tensor :
       flatten(Runtime().run(convert, unflatten(leaves, type)), parse_type(wanted)))
    texts.push_back(to_string(tensor));
  return join(texts, " ");
}

std::string refusal(const char* given, const char* wanted) {
  return test::message_of([&] { fit_batch(parse_type(given), parse_type(wanted)); });
}

const Tensor kOne = Tensor::vector<int32_t>({1, 1});
const Tensor kTwo = Tensor::vector<int32_t>({2, 2});
const Tensor kLabels = Tensor::vector<int32_t>({0, 300});

TEST(FitBatch, MatchesFieldsByNameAndElseByPlace) {
  const char* given = "<x=<a=int32[?],b=int32[?]>,y=int32[?]>";
  EXPECT_EQ(fitted(given, "<y=int64[?],x=<b=int8[?],a=float32[?,1]>>", {kOne, kTwo, kLabels}),
            "[0,300] [2,2] [[1],[1]]");
  EXPECT_EQ(fitted(given, "<<int32[?],int32[?]>,<out=int16[?]>>", {kOne, kTwo, kLabels}),
            "[1,1] [2,2] [0,300]");
  EXPECT_THAT(refusal(given, "<x=<b=int32[?],c=int32[?]>,y=int32[?]>"),
              AllOf(HasSubstr("<a=int32[?],b=int32[?]>"), HasSubstr("<b=int32[?],c=int32[?]>")));
}

TEST(FitBatch, NamesTheFieldAndBothShapes) {
  EXPECT_THAT(refusal("<x=<a=int32[?,3],b=int32[?]>,y=int32[?]>",
                      "<x=<a=int32[?,4],b=int32[?]>,y=int32[?]>"),
              HasSubstr("x.a of shape [4] for each example, but the data's have [3]"));
}

TEST(FitBatch, NarrowsAnIntegerOnlyIfItFits) {
  EXPECT_THAT(test::message_of<ExecutionError>([] {
                fitted("<x=int32[?],y=int32[?]>", "<x=int32[?],y=uint8[?]>", {kOne, kLabels});
              }),
              HasSubstr("labels of uint8"));
}

TEST(FitBatch, GivesOnesForWeightsAndDropsNone) {
  EXPECT_EQ(fitted("<x=int32[?],y=int32[?]>", "<x=int32[?],y=int32[?],w=float32[?]>", {kOne, kTwo}),
            "[1,1] [2,2] [1,1]");
  EXPECT_THAT(refusal("<x=int32[?],y=int32[?],w=float32[?]>", "<x=int32[?],y=int32[?]>"),
              HasSubstr("a weight for each example"));
}

}  // namespace
}  // namespace hansa::program
