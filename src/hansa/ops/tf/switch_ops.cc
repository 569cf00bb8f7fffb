// The ops of control flow by `Switch` and `Merge`. The engine rewrites them into `If` and `While`
// when it loads a graph, so their kernels never run.
#include "hansa/graph/op.h"

namespace hansa::internal {

void register_switch_ops(OpRegistry& ops) {
  for (const char* signature : {
           "Switch(data: T, pred: bool) -> (output_false: T, output_true: T)",
           "Merge(inputs: N*T) -> (output: T, value_index: int32)",
           "Enter(data: T) -> (output: T)",
           "Exit(data: T) -> (output: T)",
           "NextIteration(data: T) -> (output: T)",
           "ControlTrigger() -> ()",
           "LoopCond(input: bool) -> (output: bool)",
       }) {
    ops.add(signature, {.kind = OpKind::kProduce, .prepare = [](const OpCall&) -> Kernel {
                          throw InternalError("it was not rewritten into a function");
                        }});
  }
}

}  // namespace hansa::internal
