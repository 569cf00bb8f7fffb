#include "hansa/ops/tf/loader_ops.h"

#include "hansa/base/random.h"
#include "hansa/graph/op.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa::internal {
namespace {

void load_dataset(const KernelContext& c) {
  const auto* loader = dynamic_cast<const DatasetLoader*>(c.input(0).item<Handle>().get());
  if (loader == nullptr) throw TypeError("expected a loader of datasets, got another variant");
  c.output() = to_tensor(keyed(loader->load(c.input(1).item<std::string>()),
                               derive_key(c.invocation->random_key, c.node_key)));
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
