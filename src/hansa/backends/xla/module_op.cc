#include "hansa/backends/xla/module_op.h"

#include "hansa/local/xla_program.h"
#include "hansa/ops/builtin.h"

namespace hansa::xla {
namespace {

std::shared_ptr<const XlaModule> module_of(const OpCall& call) {
  auto module = std::dynamic_pointer_cast<XlaModule>(call.attr<Tensor>("module").item<Handle>());
  if (!module) throw ValueError("only an XLA computation can hold this op");
  return module;
}

void infer_module(const OpCall& call) {
  const auto module = module_of(call);
  for (size_t index = 0; index < call.outputs.size(); ++index) {
    call.outputs[index].shape = module->results.at(index).shape;
  }
}

Kernel prepare_module(const Client& client, const OpCall& call) {
  const auto module = module_of(call);
  return {
      [&client, module, program = client.compile(module->bytes, Client::Format::kHloModuleProto)](
          const KernelContext& c) {
        std::vector<Tensor> arguments;
        for (const Tensor* input : c.inputs) {
          arguments.push_back(client.upload(*input));
        }
        std::vector<Tensor> results = program->run(arguments, module->results);
        for (size_t index = 0; index < results.size(); ++index) {
          c.output(index) = std::move(results[index]);
        }
      }};
}

}  // namespace

const OpRegistry& ops_with_modules(const Client& client) {
  static std::mutex mutex;
  static auto& registries = *new std::map<const Client*, OpRegistry>();
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = registries.try_emplace(&client, builtin_ops());
  if (is_new) {
    // A module may draw random numbers.
    entry->second.add(fmt::format("{}(arguments: *Tin) -> (results: *Tout)", XlaModule::kOp),
                      {.kind = OpKind::kProduce,
                       .stateful = true,
                       .infer = infer_module,
                       .prepare = std::bind_front(prepare_module, std::cref(client))});
  }
  return entry->second;
}

}  // namespace hansa::xla
