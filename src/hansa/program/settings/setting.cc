#include "hansa/program/settings/setting.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>
#include <map>
#include <mutex>

#include "hansa/base/nesting.h"
#include "hansa/base/suggest.h"

namespace hansa::program {
namespace {

/// "a", "1" and "b", for "a[1].b" or "a.1.b".
std::vector<std::string> split_key(std::string_view key) {
  std::vector<std::string> steps(1);
  for (const char letter : key) {
    if (letter == '.' || letter == '[') {
      steps.emplace_back();
    } else if (letter != ']') {
      steps.back() += letter;
    }
  }
  return steps;
}

}  // namespace

struct Setting::Uses {
  std::atomic<bool> as_path = false;
  std::mutex mutex;
  std::map<std::string, Setting> fallbacks;
};

Setting::Setting(std::string key, Origin origin, Content content)
    : key_(std::move(key)),
      origin_(std::move(origin)),
      content_(std::move(content)),
      uses_(std::make_shared<Uses>()) {}

std::string Setting::child_key(std::string_view parent, std::string_view name) {
  return fmt::format("{}{}{}", parent, parent.empty() ? "" : ".", name);
}

std::string Setting::child_key(std::string_view parent, size_t index) {
  return fmt::format("{}[{}]", parent, index);
}

std::string Setting::place() const {
  return key_.empty() ? origin_.source : fmt::format("{}: {}", origin_.source, key_);
}

void Setting::fail(std::string_view problem) const { throw ValueError("{}: {}", place(), problem); }

std::string Setting::describe() const {
  if (const auto* value = std::get_if<bool>(&content_)) return *value ? "true" : "false";
  if (const auto* value = std::get_if<int64_t>(&content_)) return std::to_string(*value);
  if (const auto* value = std::get_if<double>(&content_)) return fmt::format("{:#}", *value);
  if (const auto* value = std::get_if<std::string>(&content_)) {
    // An override that is not valid TOML arrives as a string.
    const bool meant_as_toml = value->starts_with('{') || value->starts_with('[');
    return fmt::format(
        "the string {:?}{}", *value,
        meant_as_toml ? "; if that is meant as TOML, check its quotes and commas" : "");
  }
  if (std::holds_alternative<Table>(content_)) return "a table";
  return is_array() ? "an array" : "a date or a time";
}

template <typename T>
const T& Setting::as(std::string_view expected) const {
  const T* value = std::get_if<T>(&content_);
  if (value == nullptr) fail(fmt::format("expected {}, got {}", expected, describe()));
  return *value;
}

bool Setting::boolean() const { return as<bool>("true or false"); }
const std::string& Setting::text() const { return as<std::string>("a string"); }
const Setting::Array& Setting::items() const { return as<Array>("an array"); }
const Setting::Table& Setting::entries() const { return as<Table>("a table"); }
bool Setting::is_path() const { return uses_->as_path; }

int64_t Setting::integer(int64_t least, int64_t most) const {
  const int64_t value = as<int64_t>("an integer");
  if (value < least) fail(fmt::format("expected at least {}, got {}", least, value));
  if (value > most) fail(fmt::format("expected at most {}, got {}", most, value));
  return value;
}

double Setting::number() const {
  if (const auto* whole = std::get_if<int64_t>(&content_)) return static_cast<double>(*whole);
  const double value = as<double>("a number");
  if (!std::isfinite(value)) fail(fmt::format("expected a finite number, got {}", value));
  return value;
}

std::filesystem::path Setting::path() const {
  const std::string& value = as<std::string>("a path in quotes");
  if (value.empty()) fail("expected a path, got an empty string");
  if (std::any_of(value.begin(), value.end(), [](unsigned char c) { return c < ' '; })) {
    fail(fmt::format("the path {:?} has a control character; write / between folders", value));
  }
  uses_->as_path = true;
  return origin_.folder / value;
}

size_t Setting::choice(const std::vector<std::string>& names) const {
  const auto found = std::find(names.begin(), names.end(), text());
  if (found == names.end())
    fail(fmt::format("unknown value '{}'{}", text(), suggest(text(), names)));
  return found - names.begin();
}

void Setting::allow_keys(const std::vector<std::string>& names) const {
  for (const auto& [name, entry] : as<Table>("a table")) {
    if (std::find(names.begin(), names.end(), name) == names.end()) {
      entry.fail("unknown key" + suggest(name, names));
    }
  }
}

const Setting* Setting::find(std::string_view name) const {
  for (const auto& [entry_name, entry] : as<Table>("a table")) {
    if (entry_name == name) return &entry;
  }
  return nullptr;
}

const Setting& Setting::operator[](std::string_view name) const {
  const Setting* entry = find(name);
  if (entry == nullptr) fail(fmt::format("the key '{}' is missing", name));
  return *entry;
}

Setting Setting::get(std::string_view name, Content fallback) const {
  if (const Setting* entry = find(name)) return *entry;
  Setting made(child_key(key_, name), origin_, std::move(fallback));
  const std::lock_guard lock(uses_->mutex);
  // Two readers of one absent table note their fallbacks in the same place.
  made.uses_ = uses_->fallbacks.try_emplace(std::string(name), made).first->second.uses_;
  return made;
}

Setting Setting::resolved() const {
  Setting result(key_, origin_, content_);
  if (is_path()) {
    // The last part stays as written, even if it is a link: its name may tell the file's format.
    const std::filesystem::path whole = std::filesystem::absolute(path());
    const std::filesystem::path folder = std::filesystem::weakly_canonical(whole.parent_path());
    result.content_ = (folder / whole.filename()).lexically_normal().string();
    result.uses_->as_path = true;
  } else if (auto* array = std::get_if<Array>(&result.content_)) {
    for (Setting& item : *array) item = item.resolved();
  } else if (auto* table = std::get_if<Table>(&result.content_)) {
    for (auto& [name, entry] : *table) entry = entry.resolved();
    const std::lock_guard lock(uses_->mutex);
    for (const auto& [name, fallback] : uses_->fallbacks) {
      Setting entry = fallback.resolved();
      // An empty table that is written out may mean more than an absent one.
      const bool says_nothing = entry.is_table() && entry.entries().empty();
      if (!says_nothing && find(name) == nullptr) table->emplace_back(name, std::move(entry));
    }
  }
  return result;
}

Setting& Setting::step_into(const std::string& step, const Origin& origin) {
  if (step.empty()) throw ValueError("expected a key such as train.batch_size");
  if (auto* array = std::get_if<Array>(&content_)) {
    size_t index = 0;
    const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
    if (error != std::errc() || *end != '\0' || index >= array->size()) {
      throw ValueError("{} has {} items, numbered from 0, and none is '{}'", key_, array->size(),
                       step);
    }
    return (*array)[index];
  }
  auto* table = std::get_if<Table>(&content_);
  if (table == nullptr) throw ValueError("{} is {}, so it has no '{}'", key_, describe(), step);
  for (auto& [name, entry] : *table) {
    if (name == step) return entry;
  }
  return table->emplace_back(step, Setting(child_key(key_, step), origin, Table())).second;
}

void Setting::assign(std::string_view key, const Origin& origin,
                     const std::function<Setting(const std::string& key)>& make) {
  Setting* target = this;
  int depth = 0;
  with_context([&] { return fmt::format("{}: {}", origin.source, key); },
               [&] {
                 for (const std::string& step : split_key(key)) {
                   check_nesting(++depth, "the key");
                   target = &target->step_into(step, origin);
                 }
               });
  *target = make(target->key_);
}

}  // namespace hansa::program
