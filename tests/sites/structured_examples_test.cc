// Sites read several targets and weights from their own files, as the coordinator's encoding says.
#include "tests/sites/federation.h"

namespace hansa::sites {
namespace {

class StructuredAtSites : public FederationTest {
 protected:
  StructuredAtSites() {
    set({"data.features=['p','q']", "data.label_column=['s','t']", "data.weight_column=label",
         "model={loss='mean_squared_error',layers=[{kind='dense',units=2}]}"});
  }
};

TEST_F(StructuredAtSites, GiveASimulationsModel) {
  run_all();
  EXPECT_EQ(distance(weights(), simulate()), 0);
  EXPECT_THAT(audit('a'), HasSubstr(R"("columns":["p","q","s","t","label"])"));
}

TEST_F(StructuredAtSites, AnApprovalNamesEveryColumnAndMissesTheWeights) {
  Process& coordinator = serve();
  for (Process* party : {&join('a'), &join('b'), &join('c'), &coordinator})
    ASSERT_EQ(party->exit_code(), 0);
  const std::string hash =
      coordinator.output().substr(coordinator.output().find("hash is ") + 8, 64);
  const auto describe = [&] {
    Process& shown = start({"approve", folder_ / "a.toml", hash, "--show", "--set",
                            "certs=" + (folder_ / "certs/sites/a").string()});
    EXPECT_EQ(shown.exit_code(), 0);
    return shown.output();
  };
  EXPECT_THAT(describe(),
              testing::AllOf(
                  HasSubstr(R"("p", "q", and the labels "s", "t". It weighs each row by "label")"),
                  HasSubstr("has 27 rows, with 135 numbers")));
  test::write_file(folder_ / "a.csv", "p,q,s,t\n1,2,3,4\n");
  EXPECT_THAT(describe(), HasSubstr("the examples' weights: there is no column 'label'"));
}

}  // namespace
}  // namespace hansa::sites
