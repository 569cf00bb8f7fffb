#include "hansa/backends/xla/lowerings/lowering.h"

namespace hansa::xla {

void add_index_lowerings(Lowerings& /*table*/) {}

}  // namespace hansa::xla
