#include "hansa/backends/xla/lowerings/lowering.h"

namespace hansa::xla {

void add_layout_lowerings(Lowerings& /*table*/) {}

}  // namespace hansa::xla
