#include <sys/wait.h>

#include <cstdlib>

#include "tests/rpc/federation.h"

namespace hansa::rpc {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

class CertificatesTest : public FederationTest {
 protected:
  /// Gives the exit code, and leaves what it printed in `said_`.
  int hansa(const std::string& arguments, const std::string& program = HANSA_PROGRAM) {
    const std::string command =
        fmt::format("cd '{}' && '{}' {} >said 2>&1", folder_.path().string(), program, arguments);
    const int status = std::system(command.c_str());
    said_ = test::read_file(folder_ / "said");
    return WEXITSTATUS(status);
  }

  std::map<fs::path, std::string> all_files(const fs::path& folder) const {
    std::map<fs::path, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(folder_ / folder)) {
      if (entry.is_regular_file()) files[entry] = test::read_file(entry);
    }
    return files;
  }

  std::string said_;
};

TEST_F(CertificatesTest, EachSitePinsTheOthersAndKeysArePrivate) {
  ASSERT_EQ(hansa("certs new made --host example.org --host ::1 --site x --site y --site z"), 0);
  const Identity y = site("y", "made");
  EXPECT_EQ(y.name(), "y");
  EXPECT_THAT(said_, HasSubstr(y.certificate().fingerprint()));
  const Pins pins = read_pins(site_folder("x", "made"));
  ASSERT_THAT(pins, ElementsAre(Key("y"), Key("z")));
  EXPECT_TRUE(pins.at("y").verifies("hello", y.sign("hello")));
  EXPECT_FALSE(pins.at("y").verifies("hullo", y.sign("hello")));
  EXPECT_FALSE(pins.at("z").verifies("hello", y.sign("hello")));
  int keys = 0;
  for (const auto& [path, content] : all_files("made")) {
    if (content.find("PRIVATE KEY") == std::string::npos) continue;
    ++keys;
    EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
  EXPECT_EQ(keys, 5);
  ASSERT_EQ(hansa("certs show made/sites/x"), 0);
  EXPECT_THAT(said_, HasSubstr(y.certificate().fingerprint()));
}

TEST_F(CertificatesTest, ASiteThatKeepsItsKeyCanJoinLater) {
  fs::rename(site_folder("a"), folder_ / "handed_over");
  ASSERT_EQ(hansa("certs request mine --site e"), 0) << said_;
  ASSERT_EQ(hansa("certs add ours --request mine/request.pem"), 0) << said_;
  EXPECT_FALSE(exists(site_folder("e") / kKeyFile));
  fs::copy(site_folder("e"), folder_ / "mine", fs::copy_options::recursive);
  const Identity e(folder_ / "mine", Role::kClient);
  EXPECT_THAT(read_pins(folder_ / "mine"), ElementsAre(Key("a"), Key("b"), Key("c"), Key("d")));
  for (const char* name : {"a", "b"}) {
    EXPECT_EQ(read_pins(site_folder(name)).at("e").fingerprint(), e.certificate().fingerprint());
  }
}

TEST_F(CertificatesTest, ARefusedCommandChangesNothing) {
  const auto before = all_files("ours");
  for (const auto& [arguments, reason] : std::map<std::string, std::string>{
           {"new ours --host localhost", "not empty"},
           {"new ours/more --host localhost:80", "with no port"},
           {"new ours/more --host a,DNS:b", "expected a host name"},
           {"new ours/more --host localhost --site x --site x", "already has a site 'x'"},
           {"add ours --site e --site b", "already has a site 'b'"},
           {"add ours --site ../e", "expected a site's name"},
           {"add ours --request ours/sites/a/key.pem", "expected a request"},
           {"add ours/sites/a --site e", "the folder that 'hansa certs new' made"},
           {"request ours/sites/a --site a", "replaces none"}}) {
    EXPECT_EQ(hansa("certs " + arguments), 1) << arguments;
    EXPECT_THAT(said_, HasSubstr(reason));
  }
  for (const char* usage : {"", "new ours/more", "add ours", "new ours/more --host h --days 0"}) {
    EXPECT_EQ(hansa(fmt::format("certs {}", usage)), 2) << usage;
  }
  EXPECT_EQ(all_files("ours"), before);
}

TEST_F(CertificatesTest, FilesThatAreMissingExpiredOrMixedUpAreNamed) {
  const auto replace = [&](const std::string& name, std::string_view file, const fs::path& from) {
    test::write_file(site_folder(name) / file, test::read_file(from));
  };
  EXPECT_THAT([&] { site("e"); }, is_refused_with("e/authority.pem: there is no such file"));
  EXPECT_THAT([&] { Identity(site_folder("a"), Role::kServer); },
              is_refused_with("not for a server"));
  EXPECT_THAT([&] { Identity(folder_ / "ours/coordinator", Role::kClient); },
              is_refused_with("not for a client"));
  replace("a", kKeyFile, site_folder("b") / kKeyFile);
  EXPECT_THAT([&] { site("a"); }, is_refused_with("key.pem: this is not the key"));
  replace("b", kAuthorityFile, site_folder("b", "foreign") / kAuthorityFile);
  EXPECT_THAT([&] { site("b"); }, is_refused_with("authority.pem did not issue"));
  replace("c", kCertificateFile, site_folder("c") / kKeyFile);
  EXPECT_THAT([&] { site("c"); }, is_refused_with("certificate.pem: expected a certificate"));
  replace("d", "peers/a.pem", site_folder("b") / kCertificateFile);
  EXPECT_THAT([&] { read_pins(site_folder("d")); }, is_refused_with("the certificate of 'b'"));
  make_federation(folder_ / "old", {"localhost"}, {{"a"}}, 0);
  EXPECT_THAT([&] { site("a", "old"); }, is_refused_with("the certificate expired at 20"));
}

TEST_F(CertificatesTest, WithoutItsSiblingTheProgramSaysWhatIsMissing) {
  fs::copy(HANSA_PROGRAM, folder_ / "alone");
  EXPECT_EQ(hansa("certs --help", "./alone"), 1);
  EXPECT_THAT(said_, HasSubstr("libgrpc++-dev"));
  EXPECT_EQ(hansa("certs --help"), 0);
  EXPECT_THAT(said_, HasSubstr("Usage: hansa certs"));
}

}  // namespace
}  // namespace hansa::rpc
