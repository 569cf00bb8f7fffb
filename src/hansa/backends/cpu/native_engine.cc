#include "hansa/backends/cpu/executable.h"
#include "hansa/engine/adopt_ops.h"
#include "hansa/engine/expand_formulas.h"
#include "hansa/engine/lower.h"
#include "hansa/engine/registry.h"
#include "hansa/ops/builtin.h"

namespace hansa {
namespace {

class NativeEngine : public Engine {
 public:
  explicit NativeEngine(const NativeOptions& options)
      : options_(options), ops_(options.ops != nullptr ? *options.ops : builtin_ops()) {}

  CallablePtr load(const Subgraph& subgraph) const override {
    const engine::Finish finish = [&](engine::Program program) {
      return engine::make_executable(std::move(program), options_.optimize,
                                     options_.activation_bytes);
    };
    const Subgraph ready = options_.optimize
                               ? engine::expand_formulas(engine::adopt_ops(subgraph, ops_), ops_,
                                                         engine::Expansion::kOtherThanFloat32)
                               : engine::expand_formulas(subgraph, ops_, engine::Expansion::kAll);
    return finish(engine::lower(ready, ops_, finish));
  }

 private:
  NativeOptions options_;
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
