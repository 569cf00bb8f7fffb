// BatchMatMul and Einsum.
#include <map>

#include "hansa/ops/math.h"
#include "hansa/ops/nn.h"
#include "tests/support/graphs.h"
#include "tests/support/messages.h"

namespace hansa::test {
namespace {

using ::testing::HasSubstr;

int64_t size_of_label(char label) {
  return std::map<char, int64_t>{{'a', 2}, {'b', 3}, {'c', 4}, {'d', 2},
                                 {'e', 3}, {'u', 1}, {'z', 0}}
      .at(label);
}

Shape shape_of_term(const std::string& term) {
  std::vector<int64_t> dims;
  for (const char label : term) dims.push_back(size_of_label(label));
  return Shape(dims);
}

/// The definition: one product for every value of every label. The last term is the result's.
Tensor by_definition(const std::vector<std::string>& terms, const std::vector<Tensor>& inputs) {
  std::map<char, int64_t> at;
  int64_t count = 1;
  for (const std::string& term : terms) {
    for (const char label : term) count *= at.emplace(label, 0).second ? size_of_label(label) : 1;
  }
  const auto offset = [&](const std::string& term) {
    int64_t total = 0;
    for (const char label : term) total = total * size_of_label(label) + at[label];
    return total;
  };
  Tensor result = Tensor::zeros(DType::kFloat32, shape_of_term(terms.back()));
  for (int64_t index = 0; index < count; ++index) {
    int64_t rest = index;
    for (auto& [label, value] : at) {
      value = rest % size_of_label(label);
      rest /= size_of_label(label);
    }
    float product = 1;
    for (size_t input = 0; input < inputs.size(); ++input)
      product *= inputs[input].data<float>()[offset(terms[input])];
    result.mutable_data<float>()[offset(terms.back())] += product;
  }
  return result;
}

/// `terms` say with plain labels what `build` should do.
void expect_contraction(const BuildOne& build, const std::vector<std::string>& terms) {
  SCOPED_TRACE(join(terms, " "));
  Random random(1);
  std::vector<Tensor> inputs;
  for (size_t input = 0; input + 1 < terms.size(); ++input)
    inputs.push_back(random_tensor(random, shape_of_term(terms[input])));
  EXPECT_TRUE(close(run(build, inputs), by_definition(terms, inputs)));
  expect_gradients(build, inputs);
}

BuildOne einsum_of(const std::string& equation) {
  return [=](Inputs in) { return einsum(equation, in); };
}

TEST(Einsum, FollowsItsDefinitionOnRandomEquations) {
  Random random(3);
  const auto draw = [&](const std::string& labels) {
    std::string term(labels.empty() ? 0 : random.below(5), ' ');
    for (char& label : term) label = labels[random.below(labels.size())];
    return term;
  };
  for (int trial = 0; trial < 150; ++trial) {
    std::vector<std::string> terms(trial % 5 == 0 ? 1 : 2);
    for (std::string& term : terms) term = draw(trial % 25 == 1 ? "abz" : "abcdu");
    const std::string result = draw(join(terms, ""));
    const std::string equation = join(terms, ",") + "->" + result;
    terms.push_back(result);
    expect_contraction(einsum_of(equation), terms);
  }
}

TEST(Einsum, BroadcastsItsEllipsis) {
  expect_contraction(einsum_of("...ij,...jk->...ik"), {"adbc", "uce", "adbe"});
  expect_contraction(einsum_of("i...j,j...->...i"), {"buc", "cad", "adb"});
  expect_contraction(einsum_of("...i,ij->j..."), {"adb", "bc", "cad"});
  expect_contraction(einsum_of("i...i->..."), {"bacb", "ac"});
  expect_contraction(einsum_of("...i,i->"), {"b", "b", ""});
}

TEST(Einsum, MultipliesIntegers) {
  EXPECT_EQ(to_string(run(einsum_of("ij,k->ki"), {ints({2, 2}, {1, 2, 3, 4}), ints({2}, {1, 10})})),
            "[[3,7],[30,70]]");
}

TEST(Einsum, RefusesEquationsThatDoNotFit) {
  const auto fault = [](const std::string& equation) {
    const Tensor x = Tensor::zeros(DType::kFloat32, {2, 3});
    return message_of([&] { run(einsum_of(equation), {x, x}); });
  };
  EXPECT_THAT(fault("ij,jk"), HasSubstr("exactly one '->'"));
  EXPECT_THAT(fault("ij->i"), HasSubstr("with a term each"));
  EXPECT_THAT(fault("ij,jk->ik"), HasSubstr("'j' has the size 3, but also 2"));
  EXPECT_THAT(fault("ijk,ij->i"), HasSubstr("does not fit an input of shape [2,3]"));
  EXPECT_THAT(fault("ij,ij->k"), HasSubstr("'k' is in no input"));
  EXPECT_THAT(fault("...j,ij->i"), HasSubstr("the result has no ellipsis"));
  EXPECT_THAT(fault("i.,ij->i"), HasSubstr("no other dot"));
}

TEST(BatchMatMul, BroadcastsAndTransposes) {
  for (const int flips : {0, 1, 2, 3}) {
    const bool left = (flips & 1) != 0;
    const bool right = (flips & 2) != 0;
    const std::string a = left ? "cb" : "bc";
    const std::string b = right ? "ec" : "ce";
    const auto product = [&](Inputs in) { return batch_matmul(in[0], in[1], left, right); };
    expect_contraction(product, {"au" + a, "d" + b, "adbe"});
    expect_contraction(product, {"ad" + a, b, "adbe"});
    expect_contraction(product, {a, "z" + b, "zbe"});
  }
}

TEST(BatchMatMul, ConjugatesAndChecksShapes) {
  const Tensor i = Tensor::of<std::complex<float>>({1, 1, 1}, {{0, 1}});
  EXPECT_EQ(run_op("BatchMatMulV2", {i, i}, {{"adj_x", true}}).item<std::complex<float>>(), 1.0F);
  const Tensor one = ints({1, 1, 1}, {2});
  const Tensor two = ints({2, 1, 1}, {3, 4});
  EXPECT_EQ(to_string(run_op("BatchMatMulV3", {one, two}, {{"Tout", DType::kInt32}})),
            "[[[6]],[[8]]]");
  EXPECT_THROW(run_op("BatchMatMul", {one, two}), ValueError);
  EXPECT_THROW(run_op("BatchMatMulV2", {one, ints({2, 1}, {1, 2})}), ValueError);
  EXPECT_THROW(run_op("BatchMatMulV2", {one, ints({1}, {1})}), ValueError);
}

}  // namespace
}  // namespace hansa::test
