#include "hansa/run/memory.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>

#include "hansa/base/system.h"

namespace hansa::program {
namespace {

std::string size_text(double size) {
  if (size < 1e6) return fmt::format("{:.3g} kB", size / 1e3);
  return size < 1e9 ? fmt::format("{:.3g} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

std::string size_keys(const Setup& setup) {
  if (!setup.traits.needs_model) return setup.size_place;
  return fmt::format(
      "{}, with train.batch_size = {}", setup.size_place,
      setup.work.batch_size > 0 ? std::to_string(setup.work.batch_size) : R"("full")");
}

/// Only batches that are counted in steps are filled up beyond a client's examples.
void check_batch_fits(const Setup& setup) {
  if (!setup.work.steps) return;
  double bytes = 0;
  for (const Type& leaf : setup.data.train->batch_type().leaves()) {
    const Shape example = leaf.shape().slice(1);
    if (!example.is_static() || !is_plain(leaf.dtype())) continue;
    bytes += static_cast<double>(setup.work.batch_size) * static_cast<double>(example.elements()) *
             static_cast<double>(size_of(leaf.dtype()));
  }
  if (const auto memory = static_cast<double>(usable_memory()); bytes > memory) {
    throw LimitError(
        "{}.batch_size = {}: with local_steps every batch is full, and takes {}, but there is {} "
        "of memory",
        setup.algorithm_place, setup.work.batch_size, size_text(bytes), size_text(memory));
  }
}

}  // namespace

void check_model_fits(const Setup& setup) {
  if (setup.model) check_weights_fit(setup, bytes_of(setup.model->weights));
  check_batch_fits(setup);
}

void check_weights_fit(const Setup& setup, int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (const auto memory = static_cast<double>(usable_memory()); 2 * size > memory) {
    throw LimitError(
        "{}: the model's weights take {}, and a round holds at least two copies, but there is {} "
        "of memory",
        setup.size_place, size_text(size), size_text(memory));
  }
}

void fail_on_memory(const Setup& setup, int64_t weight_bytes) {
  throw LimitError(
      "{}: out of memory{}; use smaller sizes, or fewer --threads", size_keys(setup),
      weight_bytes > 0
          ? fmt::format(", with weights of {}, of which each thread holds a few copies",
                        size_text(static_cast<double>(weight_bytes)))
          : "");
}

void add_size_keys(const Setup& setup, Error& error) {
  // On its way through a node, a client and perhaps another rank, an error keeps only its text.
  const std::string_view text = error.what();
  const size_t tensor = text.find("a tensor of type ");
  if (text.find(" is larger than the limit of ", tensor) != std::string_view::npos)
    error.add_context(size_keys(setup));
}

}  // namespace hansa::program
