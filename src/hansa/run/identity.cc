#include "hansa/run/identity.h"

#include <algorithm>
#include <array>
#include <vector>

#include "hansa/base/format.h"

namespace hansa::program {
namespace {

constexpr std::array<std::string_view, 3> kDataKeys = {kTrainingData, kTestData, kWholeData};

std::string value_in(const Identity& identity, const std::string& key) {
  const auto found = identity.find(key);
  return found == identity.end() ? "not set" : found->second;
}

}  // namespace

Identity with_data_hidden(Identity identity) {
  for (const std::string_view key : kDataKeys) identity.at(std::string(key)) = kHidden;
  return identity;
}

std::string describe_changes(const Identity& before, const Identity& now) {
  constexpr size_t kMostListed = 4;
  constexpr size_t kMostLetters = 200;
  const auto shown = [&](const Identity& identity, const std::string& key) {
    const std::string text = value_in(identity, key);
    return fmt::format("{:.{}}{}", text, kMostLetters, text.size() > kMostLetters ? "..." : "");
  };
  Identity all = before;
  all.insert(now.begin(), now.end());
  std::vector<std::string> changes;
  std::vector<std::string> consequences;
  std::string data;
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    if (value_in(before, key) == value_in(now, key) || value_in(before, key) == kHidden) continue;
    if (std::ranges::count(kDataKeys, key) > 0) {
      data = key + " at data.path is not what it was";
    } else {
      // Another `kind` brings other keys with it, and is the one to name first.
      (before.contains(key) && now.contains(key) ? changes : consequences)
          .push_back(
              fmt::format("{} was {}, and is now {}", key, shown(before, key), shown(now, key)));
    }
  }
  changes.insert(changes.end(), consequences.begin(), consequences.end());
  // A key such as `seed` changes the clients, though not the files.
  if (changes.empty()) return data;
  if (const size_t count = changes.size(); count > kMostListed) {
    changes.resize(kMostListed);
    changes.push_back(fmt::format("and {} more", count - kMostListed));
  }
  return join(changes, "; ");
}

}  // namespace hansa::program
