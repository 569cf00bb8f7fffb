#include "hansa/backends/xla/lowerings/lowering.h"

namespace hansa::xla {

void add_search_lowerings(Lowerings& /*table*/) {}

}  // namespace hansa::xla
