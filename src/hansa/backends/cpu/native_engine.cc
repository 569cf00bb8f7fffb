#include "hansa/backends/cpu/executable.h"
#include "hansa/engine/lower.h"
#include "hansa/engine/registry.h"
#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

class NativeEngine : public Engine {
 public:
  explicit NativeEngine(const NativeOptions& options)
      : optimize_(options.optimize), ops_(options.ops != nullptr ? *options.ops : builtin_ops()) {}

  CallablePtr load(const Subgraph& subgraph) const override {
    const engine::Finish finish = [&](engine::Program program) {
      return engine::make_executable(std::move(program), optimize_);
    };
    return finish(engine::lower(subgraph, ops_, finish));
  }

 private:
  bool optimize_;
  const OpRegistry& ops_;
};

}  // namespace

std::shared_ptr<const Engine> native_engine(const NativeOptions& options) {
  return std::make_shared<NativeEngine>(options);
}

namespace internal {

EngineDef native_engine_def() {
  return {.name = EngineKind::kNative,
          .title = "the native engine",
          .make = [](const EngineOptions& options, const NativeOptions& native) {
            find_device(options.device);
            return native_engine(native);
          }};
}

}  // namespace internal
}  // namespace hansa
