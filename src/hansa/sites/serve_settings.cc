#include "hansa/sites/serve_settings.h"

#include <algorithm>

#include "hansa/privacy/limits.h"
#include "hansa/rpc/identity.h"

namespace hansa::sites {
namespace {

using program::Setting;

std::vector<std::string> read_names(const Setting& list) {
  if (list.items().empty() || std::ssize(list.items()) > kMostSites)
    list.fail(fmt::format("expected from 1 to {} names, got {}", kMostSites, list.items().size()));
  std::vector<std::string> names;
  for (const Setting& item : list.items()) {
    const std::string& name = item.text();
    with_context([&] { return item.place(); }, [&] { rpc::check_site_name(name); });
    if (std::ranges::count(names, name) > 0) item.fail("it is in the list twice");
    names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

NoiseSettings read_noise(const Setting& table) {
  table.allow_keys({"clip_norm", "multiplier"});
  return {read_number(table["clip_norm"], limits::kLeastClipNorm, limits::kClipNorm),
          read_number(table["multiplier"], 0, limits::kNoiseMultiplier)};
}

}  // namespace

double read_number(const Setting& setting, double least, double most) {
  const double number = setting.number();
  if (number < least || number > most)
    setting.fail(fmt::format("expected from {:g} to {:g}, got {}", least, most, number));
  return number;
}

double read_seconds(const Setting& setting) {
  constexpr double kYear = 365 * 24 * 3600;
  if (setting.number() > 0 && setting.number() <= kYear) return setting.number();
  setting.fail(fmt::format("expected seconds, above 0 and up to a year, got {}", setting.number()));
}

ServeSettings read_serve_settings(const Setting& table) {
  table.allow_keys(
      {"names", "minimum", "deadline", "wait", "patience", "secure", "noise", "encoding"});
  ServeSettings settings{.table = table,
                         .names = read_names(table["names"]),
                         .deadline = read_seconds(table.get("deadline", 600)),
                         .wait = read_seconds(table.get("wait", 60))};
  if (const Setting* patience = table.find("patience")) settings.patience = read_seconds(*patience);
  if (const Setting* minimum = table.find("minimum"))
    settings.minimum = minimum->integer(1, std::ssize(settings.names));
  if (const Setting* secure = table.find("secure")) settings.secure = secure->boolean();
  if (const Setting* noise = table.find("noise")) settings.noise = read_noise(*noise);
  if (const Setting* encoding = table.find("encoding")) settings.encoding = encoding->path();
  return settings;
}

}  // namespace hansa::sites
