#include "hansa/program/memory.h"

#include <sys/sysinfo.h>

#include "hansa/program/settings_file.h"

namespace hansa::program {
namespace {

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e9 ? fmt::format("{:.3g} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

void find_largest_integer(const Setting& setting, const Setting*& largest) {
  if (setting.is_table()) {
    for (const auto& entry : setting.entries()) find_largest_integer(entry.second, largest);
  } else if (setting.is_array()) {
    for (const Setting& item : setting.items()) find_largest_integer(item, largest);
  } else if (setting.is_integer() &&
             (largest == nullptr || setting.integer(INT64_MIN) > largest->integer(INT64_MIN))) {
    largest = &setting;
  }
}

/// The key that most likely sets the model's size, with its value.
std::string size_key(const Setup& setup) {
  const Setting& top = setup.experiment.settings;
  const Setting* model = top.find("model");
  const Setting* largest =
      model == nullptr ? setup.experiment.train.table.find("clusters") : nullptr;
  if (model != nullptr) find_largest_integer(*model, largest);
  if (largest != nullptr) return fmt::format("{} = {}", largest->place(), to_toml(*largest));
  return model != nullptr ? model->place() : top.place();
}

}  // namespace

void check_model_fits(const Setup& setup) {
  struct sysinfo machine {};
  if (!setup.model || sysinfo(&machine) != 0) return;
  const auto memory =
      static_cast<int64_t>((machine.totalram + machine.totalswap) * machine.mem_unit);
  const int64_t bytes = bytes_of(setup.model->weights);
  if (2 * bytes <= memory) return;
  throw LimitError(
      "{}: the model's weights take {}, and a round holds at least two copies, but this machine "
      "has {} of memory",
      size_key(setup), size_text(bytes), size_text(memory));
}

void fail_on_memory(const Setup& setup) {
  const Setting* batch = setup.experiment.train.table.find("batch_size");
  throw LimitError(
      "{}: out of memory{}; use a smaller model, a smaller train.batch_size{} or fewer --threads",
      size_key(setup),
      setup.model ? fmt::format(", with weights of {}, of which each thread holds a few copies",
                                size_text(bytes_of(setup.model->weights)))
                  : "",
      batch != nullptr ? fmt::format(" than {}", to_toml(*batch)) : "");
}

}  // namespace hansa::program
