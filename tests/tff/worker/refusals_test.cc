#include "hansa/base/random.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/value_format.h"
#include "tests/support/exprs.h"
#include "tests/support/foreign.h"
#include "tests/tff/worker/serving.h"

namespace hansa::worker {
namespace {

using testing::HasSubstr;

constexpr const char* kInvalid = "INVALID_ARGUMENT";
constexpr const char* kTooMuch = "RESOURCE_EXHAUSTED";

class RefusalsTest : public ServingTest {
 protected:
  /// Whatever was refused, the worker and the executor carry on.
  void TearDown() override { EXPECT_EQ(sum_on(client_), 7); }

  const Expr x_ = test::var("x");
  const Expr identity_ = test::lambda(x_, x_);
};

TEST_F(RefusalsTest, BytesThatAreNoRequest) {
  for (const char* method : {"GetExecutor", "CreateValue", "CreateCall", "CreateStruct",
                             "CreateSelection", "Compute", "Dispose", "DisposeExecutor"}) {
    EXPECT_THAT([&] { client_.send(method, "\x0a\x7f"); }, is_refused(kInvalid, "cut off"))
        << method;
    EXPECT_THAT([&] { client_.send(method, "\xff\xff\xff\xff\xff\x01"); },
                is_refused(kInvalid, "not a binary protocol buffer"));
  }
  EXPECT_THAT([&] { client_.send("Compute", ""); }, is_refused(kInvalid, "call GetExecutor first"));
  EXPECT_THAT([&] { client_.put_bytes(""); }, is_refused(kInvalid, "the value is missing"));
  EXPECT_THAT([&] { client_.send("SetCardinalities", ""); }, is_refused("UNIMPLEMENTED"));
}

TEST_F(RefusalsTest, DamagedValuesAreRefusedOrRead) {
  const Type type = parse_type("<a={float32*}@CLIENTS,b=string>");
  const Value floats = Value::sequence({1.0F, 2.0F}, DType::kFloat32);
  const std::string whole[] = {
      serialize_value(Value::tuple({Value::clients({floats, floats, floats}), "text"}), type),
      field(2, serialize_computation(test::unary_computation("Neg").expr()))};
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::string bytes = whole[trial % 2];
    bytes[random.below(bytes.size())] = static_cast<char>(random.bits());
    try {
      client_.get_bytes(client_.put_bytes(bytes));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(),
                  testing::ContainsRegex("^(INVALID_ARGUMENT|RESOURCE_EXHAUSTED|INTERNAL): ."));
      ++refused;
    }
  }
  EXPECT_GT(refused, 200);
}

TEST_F(RefusalsTest, Cohorts) {
  EXPECT_THAT([&] { client_.open(-1); }, is_refused(kInvalid, "cannot be -1"));
  EXPECT_THAT([&] { client_.open(2'000'000'000); }, is_refused(kTooMuch, "the limit of"));
  EXPECT_THAT([&] { client_.send("GetExecutor", field(1, field(1, field(1, "moon")))); },
              is_refused(kInvalid, "\"moon\""));
  EXPECT_THAT(
      [&] {
        client_.put(Value::clients({1, 2}), at_clients(DType::kInt32));
      },
      is_refused(kInvalid, "for 3 clients, but a value of type {int32}@CLIENTS has 2"));
}

TEST_F(RefusalsTest, PartsThatDoNotFit) {
  const Ref one = put_int(1);
  const Ref identity = client_.put(identity_);
  const Ref pair = client_.structure({{"", one}, {"", identity}});
  const Ref real = client_.put(1.5F, DType::kFloat32);
  EXPECT_THAT([&] { client_.call(identity, real); },
              is_refused(kInvalid, "expected int32, got float32"));
  EXPECT_THAT([&] { client_.call(identity); }, is_refused(kInvalid, "int32"));
  EXPECT_THAT([&] { client_.call(one, one); }, is_refused(kInvalid, "cannot be called"));
  EXPECT_THAT([&] { client_.call(identity, "99"); }, is_refused(kInvalid, "no value \"99\""));
  EXPECT_THAT([&] { client_.select(one, 0); }, is_refused(kInvalid, "struct"));
  EXPECT_THAT([&] { client_.select(pair, 2); }, is_refused(kInvalid, "index 2"));
  EXPECT_THAT([&] { client_.select(pair, -1); }, is_refused(kInvalid, "index -1"));
  EXPECT_THAT([&] { client_.structure({{"a", one}, {"a", one}}); }, is_refused(kInvalid, "'a'"));
  EXPECT_THAT([&] { client_.put_bytes(field(2, field(3, field(1, "federated_map")))); },
              is_refused(kInvalid, "does not declare its type"));
}

TEST_F(RefusalsTest, CallsThatCannotRun) {
  const Ref foreign = client_.put(test::unary_computation("NoSuchOp").expr());
  EXPECT_THAT([&] { client_.call(foreign, client_.put(1.0F, DType::kFloat32)); },
              is_refused(kInvalid, "lacks these ops: NoSuchOp"));

  const Expr each = test::var("each", "{int32}@CLIENTS");
  const Ref secure = client_.put(
      test::lambda(each, Expr::call(Intrinsic::kSecureSum, Expr::tuple({each, test::number(5)}))));
  EXPECT_THAT(
      [&] {
        client_.call(secure, client_.put(Value::clients({1, 9, 1}), each.type()));
      },
      is_refused("INTERNAL", "client '1'"));
}

TEST_F(RefusalsTest, OversizedRequests) {
  const auto put_zeros = [&](int64_t bytes) {
    const Tensor zeros = Tensor::zeros(DType::kUInt8, {bytes});
    client_.put(zeros, zeros.spec());
  };
  put_zeros(kRequestBytes - 100);
  EXPECT_THAT([&] { put_zeros(kRequestBytes); }, is_refused(kTooMuch, "larger than max"));

  // A `TensorProto` of 2^40 floats that lists none.
  const std::string huge =
      number_field(1, 1) + field(2, field(2, number_field(1, int64_t{1} << 40)));
  EXPECT_THAT(
      [&] {
        client_.put_bytes(
            field(1, field(1, "type.googleapis.com/tensorflow.TensorProto") + field(2, huge)));
      },
      is_refused(kTooMuch, "limit"));

  std::string deep = serialize_value(1, DType::kInt32);
  for (int level = 0; level < 2000; ++level) deep = field(3, field(1, field(2, deep)));
  EXPECT_THAT([&] { client_.put_bytes(deep); }, is_refused(kTooMuch, "nested"));
}

TEST_F(RefusalsTest, StructsThatGrowWithoutEnd) {
  for (const Ref& start : {put_int(1), client_.put(identity_)}) {
    for (const size_t copies : {1, 2}) {
      const auto grow = [&] {
        Ref ref = start;
        for (int level = 0; level < 1000; ++level) ref = client_.structure({copies, {"", ref}});
      };
      EXPECT_THAT(grow, is_refused(kTooMuch));
    }
  }
}

TEST_F(RefusalsTest, ALongReasonArrivesAndIsLoggedAsOneLine) {
  std::string id = "\n\x1b[2J";
  for (int count = 0; count < 20'000; ++count) id += "é";
  EXPECT_THAT([&] { client_.get(id); }, is_refused(kInvalid, "was it disposed of?"));
  ASSERT_EQ(log().size(), 1);
  EXPECT_THAT(log()[0], testing::StartsWith("Compute from ipv4:127.0.0.1:"));
  EXPECT_THAT(log()[0], HasSubstr("has no value"));
  EXPECT_EQ(log()[0].find_first_of("\n\x1b"), std::string::npos);
}

}  // namespace
}  // namespace hansa::worker
