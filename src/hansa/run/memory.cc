#include "hansa/run/memory.h"

#include "hansa/base/system.h"

namespace hansa::program {
namespace {

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e9 ? fmt::format("{:.3g} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

}  // namespace

void check_model_fits(const Setup& setup) {
  const std::optional<MachineMemory> machine = machine_memory();
  if (!setup.model || !machine) return;
  const int64_t memory = machine->physical + machine->swap;
  const int64_t bytes = bytes_of(setup.model->weights);
  if (2 * bytes <= memory) return;
  throw LimitError(
      "{}: the model's weights take {}, and a round holds at least two copies, but this machine "
      "has {} of memory",
      setup.size_place, size_text(bytes), size_text(memory));
}

void fail_on_memory(const Setup& setup) {
  throw LimitError(
      "{}: out of memory{}; use a smaller model, a smaller train.batch_size{} or fewer --threads",
      setup.size_place,
      setup.model ? fmt::format(", with weights of {}, of which each thread holds a few copies",
                                size_text(bytes_of(setup.model->weights)))
                  : "",
      setup.work.batch_size > 0 ? fmt::format(" than {}", setup.work.batch_size) : "");
}

}  // namespace hansa::program
