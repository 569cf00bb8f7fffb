#include "hansa/engine/registry.h"

#include <algorithm>
#include <mutex>

namespace hansa {
namespace {

std::mutex mutex;

std::vector<EngineDef>& registered() {
  static std::vector<EngineDef> list = internal::builtin_engines();
  return list;
}

}  // namespace

void register_engine(EngineDef engine) {
  const std::lock_guard lock(mutex);
  if (engine.name == EngineKind::kAuto ||
      std::ranges::count(registered(), engine.name, &EngineDef::name) > 0) {
    throw ValueError("the name of the engine {:?} is taken", engine.name);
  }
  registered().push_back(std::move(engine));
}

std::vector<EngineDef> engines() {
  const std::lock_guard lock(mutex);
  return registered();
}

}  // namespace hansa
