#include "hansa/backends/xla/xla_engine.h"

#include "hansa/backends/xla/module_op.h"
#include "hansa/backends/xla/routines.h"
#include "hansa/engine/registry.h"

namespace hansa::xla {
namespace {

class XlaEngine : public Engine, public compiler::AcceleratingEngine {
 public:
  XlaEngine(const EngineOptions& options, const NativeOptions& native)
      : session_(std::make_shared<Session>(options)), native_(native) {
    if (native_.ops == nullptr) native_.ops = &ops_with_modules(session_->client());
  }

  const std::vector<Device>& devices() const override { return session_->client().devices(); }

  CallablePtr load(const Subgraph& subgraph) const override {
    return load_graph(session_, subgraph, native_);
  }

  std::unique_ptr<compiler::Accelerator> accelerate(const compiler::StagedProgram& program,
                                                    std::span<const size_t> called) const override {
    std::vector<std::shared_ptr<const Graph>> graphs(program.programs.size());
    for (const size_t index : called)
      graphs[index] = load_graph(session_, program.programs[index]->subgraph(), native_);
    announce_host_ops(*session_, graphs);
    return make_accelerator(session_, program, std::move(graphs));
  }

 private:
  std::shared_ptr<Session> session_;
  NativeOptions native_;
};

}  // namespace

std::optional<std::vector<Column>> run_together(const EngineOptions& options,
                                                const Subgraph& subgraph,
                                                std::span<const uint64_t> keys,
                                                std::span<const Column> arguments) {
  std::vector<Tensor> totals;
  return load_graph(std::make_shared<Session>(options), subgraph)
      ->on_device()
      .insist(keys, arguments, totals);
}

}  // namespace hansa::xla

namespace hansa::internal {

EngineDef xla_engine_def() {
  return {.name = EngineKind::kXla,
          .title = "XLA",
          .make = [](const EngineOptions& options, const NativeOptions& native) {
            if (options.xla.group_size < 0)
              throw ValueError("the group size cannot be {}", options.xla.group_size);
            return std::make_shared<xla::XlaEngine>(options, native);
          }};
}

}  // namespace hansa::internal
