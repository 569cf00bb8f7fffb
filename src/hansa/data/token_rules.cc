#include "hansa/data/token_rules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "hansa/base/nesting.h"

namespace hansa::data {
namespace {

using Json = nlohmann::json;

constexpr std::pair<const char*, std::optional<int64_t> TokenRule::*> kIntegers[] = {
    {"count", &TokenRule::count},
    {"ignored", &TokenRule::ignored},
    {"longest", &TokenRule::longest},
    {"group", &TokenRule::group}};

TokenRule rule_of(const Json& entry) {
  TokenRule rule;
  for (const auto& [key, member] : kIntegers) {
    if (entry.contains(key)) rule.*member = entry.at(key).get<int64_t>();
  }
  if (rule.count.value_or(1) < 1 || rule.longest.value_or(1) < 1)
    throw ValueError("a limit on tokens is below 1");
  if (!entry.contains("padding")) return rule;
  rule.padding = entry.at("padding").get<double>();
  rule.dtype = parse_dtype(entry.at("dtype").get<std::string>()).value_or(DType::kInvalid);
  if (!is_real(rule.dtype) && rule.dtype != DType::kBool)
    throw ValueError("sequences cannot be of {}", entry.at("dtype").dump());
  return rule;
}

}  // namespace

bool TokenRules::pads() const {
  return std::ranges::any_of(tensors, [](const TokenRule& rule) { return !!rule.padding; });
}

std::string to_json(const TokenRules& rules) {
  Json tensors = Json::array();
  for (const TokenRule& rule : rules.tensors) {
    Json entry = Json::object();
    for (const auto& [key, member] : kIntegers) {
      if (const std::optional<int64_t>& value = rule.*member) entry[key] = *value;
    }
    if (rule.padding) entry.update({{"padding", *rule.padding}, {"dtype", to_string(rule.dtype)}});
    tensors.push_back(std::move(entry));
  }
  Json top = {{"tensors", std::move(tensors)}};
  if (!rules.hindrance.empty()) top["hindrance"] = rules.hindrance;
  return top.dump();
}

TokenRules parse_token_rules(std::string_view json) {
  try {
    const Json top = Json::parse(json, [](int depth, Json::parse_event_t, Json&) {
      check_nesting(depth, "the rules for tokens");
      return true;
    });
    TokenRules rules{.hindrance = top.value("hindrance", "")};
    for (const Json& entry : top.at("tensors")) rules.tensors.push_back(rule_of(entry));
    return rules;
  } catch (const Json::exception& error) {
    throw ValueError("the rules for tokens are damaged: {}", error.what());
  }
}

}  // namespace hansa::data
