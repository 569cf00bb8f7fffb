#include "hansa/program/settings/declared_settings.h"

namespace hansa::program {
namespace {

using declared::Parameter;

declared::Scalar read_scalar(const Setting& setting, const Parameter& parameter) {
  if (parameter.kind == Parameter::kFlag) return setting.boolean();
  if (parameter.kind == Parameter::kInteger)
    return setting.integer(parameter.least, parameter.most);
  if (parameter.kind == Parameter::kNumber) return setting.number();
  if (parameter.choices.empty()) return setting.text();
  return parameter.choices[setting.choice(parameter.choices)];
}

}  // namespace

Setting setting_of(const Setting& table, const Parameter& parameter) {
  if (!parameter.fallback) return table[parameter.name];
  return std::visit([&](const auto& fallback) { return table.get(parameter.name, fallback); },
                    *parameter.fallback);
}

declared::Values read_values(const Setting& table, const declared::Declaration& declaration) {
  declared::Values values;
  for (const Parameter& parameter : declaration.parameters) {
    if (parameter.may_be_absent && table.find(parameter.name) == nullptr) continue;
    values.by_name[parameter.name] = read_scalar(setting_of(table, parameter), parameter);
  }
  return declaration.complete(std::move(values));
}

}  // namespace hansa::program
