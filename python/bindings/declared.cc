#include "bindings/declared.h"

namespace hansa::python {
namespace {

declared::Scalar scalar_of(const std::string& name, nb::handle value) {
  const auto is = [&](const char* module, const char* type) {
    return nb::isinstance(value, nb::module_::import_(module).attr(type));
  };
  if (is("builtins", "bool") || is("numpy", "bool_")) return static_cast<bool>(nb::bool_(value));
  if (is("builtins", "str")) return nb::cast<std::string>(value);
  if (is("numbers", "Integral")) {
    if (int64_t whole = 0; nb::try_cast(nb::int_(value), whole)) return whole;
    throw ValueError("{} is out of range: {}", name, nb::str(value).c_str());
  }
  if (is("numbers", "Real")) return nb::cast<double>(nb::float_(value));
  throw TypeError("{} must be a number, a string or a bool, got {}", name,
                  nb::inst_name(value).c_str());
}

}  // namespace

declared::Values values_of(const declared::Declaration& declaration, const nb::dict& given) {
  declared::Values values;
  for (const auto [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    if (value.is_none() && declaration.find(name) != nullptr) continue;
    values.by_name[name] = scalar_of(name, value);
  }
  return declaration.complete(std::move(values));
}

Defaults defaults_of(const declared::Declaration& declaration) {
  Defaults defaults;
  for (const declared::Parameter& parameter : declaration.parameters)
    defaults.emplace_back(parameter.name, parameter.fallback);
  return defaults;
}

}  // namespace hansa::python
