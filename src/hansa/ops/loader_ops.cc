#include "hansa/ops/loader_ops.h"

#include "hansa/graph/op.h"

namespace hansa::internal {
namespace {

void load_dataset(const KernelContext& c) {
  const auto* loader = dynamic_cast<const DatasetLoader*>(c.input(0).item<Handle>().get());
  if (loader == nullptr) throw TypeError("expected a loader of datasets, got another variant");
  c.output() = to_tensor(loader->load(c.input(1).item<std::string>()));
}

}  // namespace

void register_loader_ops(OpRegistry& ops) {
  ops.add("HansaLoadDataset(loader: variant, key: string) -> (handle: variant)",
          {.kind = OpKind::kProduce,
           .stateful = true,
           .infer = [](const OpCall& call) { call.outputs[0].shape = {}; },
           .prepare = [](const OpCall&) { return Kernel{load_dataset}; }});
}

}  // namespace hansa::internal
