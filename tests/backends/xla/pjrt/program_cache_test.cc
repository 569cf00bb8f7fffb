#include "hansa/backends/xla/pjrt/program_cache.h"

#include <gmock/gmock.h>

#include "hansa/base/file.h"
#include "tests/support/files.h"
#include "tests/support/variables.h"

namespace hansa::xla {
namespace {

namespace fs = std::filesystem;

std::string key(std::string_view name) { return ProgramCache::key_of({name}); }
fs::path file_of(const fs::path& folder, std::string_view name) {
  return folder / (key(name) + ".program");
}

TEST(ProgramCache, KeepsProgramsForItsOwnerAlone) {
  const test::ScratchFolder scratch;
  const fs::path folder = scratch / "a/b";
  ProgramCache(folder).add(key("one"), "code");
  EXPECT_EQ(ProgramCache(folder).find(key("one")), "code");
  EXPECT_EQ(ProgramCache(folder).find(key("two")), std::nullopt);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(file_of(folder, "one")).permissions(), fs::perms{0600});
  fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(ProgramCache(folder).find(key("one")), std::nullopt);
}

TEST(ProgramCache, AKeyKnowsWhereItsPartsEnd) {
  EXPECT_NE(ProgramCache::key_of({"ab", "c"}), ProgramCache::key_of({"a", "bc"}));
}

TEST(ProgramCache, ADamagedOrMisplacedEntryIsAMiss) {
  const test::ScratchFolder scratch;
  const ProgramCache cache(scratch.path());
  cache.add(key("one"), "code");
  const std::string whole = test::read_file(file_of(scratch.path(), "one"));
  test::write_file(file_of(scratch.path(), "two"), whole);
  EXPECT_EQ(cache.find(key("two")), std::nullopt);
  for (const std::string& damaged : {whole + "!", whole.substr(0, 66), std::string()}) {
    test::write_file(file_of(scratch.path(), "one"), damaged);
    EXPECT_EQ(cache.find(key("one")), std::nullopt);
  }
  cache.add(key("one"), "code");
  EXPECT_EQ(cache.find(key("one")), "code");
}

TEST(ProgramCache, WhatCannotBeWrittenIsAMiss) {
  const test::ScratchFolder scratch;
  test::write_file(scratch / "file", "");
  EXPECT_FALSE(ProgramCache(scratch / "file/cache").is_usable());
  fs::create_directories(file_of(scratch.path(), "one") / "inner");
  ProgramCache(scratch.path()).add(key("one"), "code");
  EXPECT_EQ(ProgramCache(scratch.path()).find(key("one")), std::nullopt);
  EXPECT_EQ(list_folder(scratch.path()).size(), 2);
}

TEST(ProgramCache, DropsWhatWasUsedLongestAgoAndNoOtherFile) {
  const test::ScratchFolder scratch;
  test::write_file(scratch / "notes.program", std::string(5000, 'n'));
  const ProgramCache cache(scratch.path(), 2500);
  const std::string code(1000, 'c');
  auto time = fs::file_time_type::clock::now() - std::chrono::hours(3);
  for (const char* name : {"one", "two"}) {
    cache.add(key(name), code);
    fs::last_write_time(file_of(scratch.path(), name), time += std::chrono::hours(1));
  }
  ASSERT_TRUE(cache.find(key("one")));
  cache.add(key("three"), code);
  cache.add(key("huge"), code + code + code);
  EXPECT_THAT(list_folder(scratch.path()),
              testing::UnorderedElementsAre(key("one") + ".program", key("three") + ".program",
                                            "notes.program"));
}

TEST(ProgramCache, TakesItsFolderFromTheEnvironment) {
  test::Variables variables;
  variables.set("HANSA_XLA_CACHE", std::nullopt);
  variables.set("XDG_CACHE_HOME", "relative");
  variables.set("HOME", "/home/a");
  EXPECT_EQ(ProgramCache::usual_folder(), "/home/a/.cache/hansa/xla");
  variables.set("XDG_CACHE_HOME", "/caches");
  EXPECT_EQ(ProgramCache::usual_folder(), "/caches/hansa/xla");
  variables.set("HANSA_XLA_CACHE", "");
  EXPECT_FALSE(ProgramCache().is_usable());
}

}  // namespace
}  // namespace hansa::xla
