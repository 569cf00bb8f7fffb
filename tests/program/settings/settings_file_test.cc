#include <gmock/gmock.h>

#include "hansa/base/limits.h"
#include "hansa/program/settings/settings_file.h"
#include "tests/support/files.h"
#include "tests/support/messages.h"

namespace hansa::program {
namespace {

using test::message_of;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kText = R"(seed = 1
[model]
path = "here"
layers = [
  { units = 3 },
  { units = 4.0, sizes = [1, 2] },
]
)";

class SettingsTest : public testing::Test {
 protected:
  Setting read(const std::vector<std::string>& overrides, std::string_view text = kText) const {
    test::write_file(file_, text);
    return read_settings(file_, overrides);
  }

  const test::ScratchFolder folder_;
  const std::string file_ = folder_ / "a.toml";
};

TEST_F(SettingsTest, AMessageNamesFileLineAndKey) {
  const Setting top = read({});
  const Setting& layer = top["model"]["layers"].items()[1];
  EXPECT_EQ(message_of([&] { layer["units"].integer(0); }),
            file_ + ":6: model.layers[1].units: expected an integer, got 4.0");
  EXPECT_EQ(message_of([&] {
              layer.allow_keys({"unit", "sizes"});
            }),
            file_ + ":6: model.layers[1].units: unknown key; did you mean 'unit'?");
  EXPECT_EQ(message_of([&] { top["model"]["loss"]; }),
            file_ + ":2: model: the key 'loss' is missing");
  EXPECT_EQ(message_of([&] { top["rounds"]; }), file_ + ": the key 'rounds' is missing");
  EXPECT_EQ(message_of([&] {
              top["model"]["path"].choice({"there", "nowhere"});
            }),
            file_ + ":3: model.path: unknown value 'here'; did you mean 'there'?");
}

TEST_F(SettingsTest, ChecksTypesAndRanges) {
  const Setting top = read({}, "one = 1\nbad = nan\nday = 2020-01-01\nwin = \"c:\\tmp\"\nno = ''");
  EXPECT_EQ(top["one"].integer(1, 1), 1);
  EXPECT_EQ(top["one"].number(), 1.0);
  EXPECT_EQ(top.get("two", 2).integer(0), 2);
  EXPECT_THAT(message_of([&] { top["one"].integer(2); }), EndsWith("at least 2, got 1"));
  EXPECT_THAT(message_of([&] { top["one"].integer(0, 0); }), EndsWith("at most 0, got 1"));
  EXPECT_THAT(message_of([&] { top["one"].boolean(); }), EndsWith("true or false, got 1"));
  EXPECT_THAT(message_of([&] { top["one"].find("x"); }), EndsWith("a table, got 1"));
  EXPECT_THAT(message_of([&] { top["bad"].number(); }), EndsWith("finite number, got nan"));
  EXPECT_THAT(message_of([&] { top["day"].text(); }), EndsWith("got a date or a time"));
  EXPECT_THAT(message_of([&] { top["win"].path(); }), HasSubstr("control character"));
  EXPECT_THAT(message_of([&] { top["no"].path(); }), HasSubstr("empty"));
}

TEST_F(SettingsTest, AnOverrideIsTomlOrElseAString) {
  const Setting top = read({"seed=2", "seed = 3", "a=1e-3", "b=true", "c=\"7\"", "d=adam", "e=x=y",
                            "f={ g = [5] }", "h=", "i=1\nj=2", "new.table.key=4"});
  EXPECT_EQ(top["seed"].integer(0), 3);
  EXPECT_EQ(top["a"].number(), 1e-3);
  EXPECT_TRUE(top["b"].boolean());
  EXPECT_EQ(top["c"].text(), "7");
  EXPECT_EQ(top["d"].text(), "adam");
  EXPECT_EQ(top["e"].text(), "x=y");
  EXPECT_EQ(top["f"]["g"].items()[0].place(), "--set: f.g[0]");
  EXPECT_EQ(top["h"].text(), "");
  EXPECT_EQ(top["i"].text(), "1\nj=2");
  EXPECT_EQ(top["new"]["table"]["key"].integer(0), 4);
}

TEST_F(SettingsTest, HintsAtAnOverrideThatIsBrokenToml) {
  EXPECT_THAT(message_of([&] { read({"model={kind=adam}"})["model"].find("kind"); }),
              EndsWith("check its quotes and commas"));
}

TEST_F(SettingsTest, AnOverrideReachesIntoArrays) {
  const Setting top = read({"model.layers[0].units=8", "model.layers.1.sizes.1=9"});
  const Setting::Array& layers = top["model"]["layers"].items();
  EXPECT_EQ(layers[0]["units"].integer(0), 8);
  EXPECT_EQ(layers[1]["units"].number(), 4);
  EXPECT_EQ(layers[1]["sizes"].items()[0].integer(0), 1);
  EXPECT_EQ(layers[1]["sizes"].items()[1].integer(0), 9);
  EXPECT_EQ(layers[1]["sizes"].items()[1].place(), "--set: model.layers[1].sizes[1]");
}

TEST_F(SettingsTest, RefusesAnOverrideThatLeadsNowhere) {
  const auto refusal = [&](const std::string& text) { return message_of([&] { read({text}); }); };
  EXPECT_EQ(refusal("model.layers[2].units=1"),
            "--set: model.layers[2].units: model.layers has 2 items, numbered from 0, and none is "
            "'2'");
  EXPECT_THAT(refusal("model.layers.units=1"), HasSubstr("none is 'units'"));
  EXPECT_THAT(refusal("model.layers[-1]=1"), HasSubstr("none is '-1'"));
  EXPECT_EQ(refusal("seed.x=1"), "--set: seed.x: seed is 1, so it has no 'x'");
  EXPECT_THAT(refusal("model..path=1"), HasSubstr("expected a key"));
  EXPECT_THAT(refusal("seed"), HasSubstr("expected KEY=VALUE"));
}

TEST_F(SettingsTest, APathIsRelativeToWhereItWasWritten) {
  EXPECT_EQ(read({})["model"]["path"].path(), folder_ / "here");
  EXPECT_EQ(read({"model.path=there"})["model"]["path"].path(), "there");
  EXPECT_EQ(read({}, "path = '/data'")["path"].path(), "/data");
}

TEST_F(SettingsTest, ReadsAFileSavedOnWindows) {
  EXPECT_EQ(read({}, "\xEF\xBB\xBFseed = 1\r\nrounds = 2\r\n")["rounds"].place(),
            file_ + ":2: rounds");
}

TEST_F(SettingsTest, RefusesFilesThatAreNotSettings) {
  EXPECT_THAT(message_of([&] { read({}, "a = 1\nb = = 2"); }),
              StartsWith(file_ + ":2:5: not valid TOML"));
  EXPECT_THAT(message_of<FileError>([&] { read_settings(folder_ / "absent.toml"); }),
              EndsWith("absent.toml: cannot read the file: No such file or directory"));
  EXPECT_THAT(message_of<FileError>([&] { read_settings(folder_.path()); }),
              EndsWith("Is a directory"));
}

TEST_F(SettingsTest, RefusesInputPastTheLimits) {
  EXPECT_THROW(read({}, std::string(kSettingsFileBytes + 1, '\n')), LimitError);
  EXPECT_THROW(read({"a=" + std::string(limits::kSettingsBytes, 'b')}), LimitError);
  std::string deepest = "a";
  while (std::ssize(deepest) + 4 <= limits::kSettingsBytes) deepest += ".a";
  EXPECT_THROW(read({}, deepest + "=1"), LimitError);
  EXPECT_THROW(read({deepest + "=1"}), LimitError);
  std::string quoted = "b = '''x''''  # '\n[a";
  for (int part = 0; part < 1'000'000; ++part) quoted += R"(."=\",")";
  EXPECT_THROW(read({}, quoted + "]"), LimitError);
  EXPECT_EQ(read({}, "a = '" + deepest + "' # " + deepest)["a"].text(), deepest);
  EXPECT_THROW(read({}, "a = " + std::string(10000, '[')), ValueError);
}

}  // namespace
}  // namespace hansa::program
