#include "bindings/settings.h"

namespace hansa::python {

using program::Setting;

nb::object to_python(const Setting& setting) {
  if (setting.is_table()) {
    nb::dict table;
    for (const auto& [name, entry] : setting.entries()) table[to_text(name)] = to_python(entry);
    return table;
  }
  if (setting.is_array()) {
    nb::list items;
    for (const Setting& item : setting.items()) items.append(to_python(item));
    return items;
  }
  if (setting.is_integer()) return nb::cast(setting.integer(INT64_MIN));
  if (std::holds_alternative<bool>(setting.content())) return nb::cast(setting.boolean());
  if (std::holds_alternative<double>(setting.content())) return nb::cast(setting.number());
  return to_text(setting.text());
}

}  // namespace hansa::python
