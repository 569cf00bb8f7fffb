// A back end is a folder here, and one entry below. A static library would drop an engine that
// nothing names.
#include "hansa/engine/registry.h"

namespace hansa::internal {

EngineDef native_engine_def();
EngineDef xla_engine_def();
EngineDef tensorflow_engine_def();

std::vector<EngineDef> builtin_engines() {
  return {native_engine_def(), xla_engine_def(), tensorflow_engine_def()};
}

}  // namespace hansa::internal
