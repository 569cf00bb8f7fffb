#include "hansa/learning/precision.h"

#include "hansa/graph/precision.h"
#include "hansa/learning/model_parts.h"
#include "hansa/local/graph_program.h"

namespace hansa::learning {
namespace {

Computation marked(const Computation& part, size_t& products) {
  GraphProgram::Parts parts = graph_program_of(part.expr())->parts();
  const Library& library = parts.graph.library();
  std::vector<Node> nodes = parts.graph.nodes();
  std::vector<Function> functions = library.functions();
  const auto mark = [&](std::vector<Node>& some) {
    for (Node& node : some) products += hansa::internal::put_in_bfloat16(node) ? 1 : 0;
  };
  mark(nodes);
  for (Function& function : functions) mark(function.nodes);
  parts.graph =
      Graph(std::move(nodes), Library(std::move(functions), library.gradients(), library.extra()),
            parts.graph.extra());
  return Computation(Expr::compiled(std::make_shared<const GraphProgram>(std::move(parts))));
}

}  // namespace

Model in_bfloat16(const Model& model) {
  ModelParts parts = take_apart(model);
  size_t products = 0;
  parts.step = [trains = marked(parts.step(true), products),
                measures = marked(parts.step(false), products)](bool training) {
    return training ? trains : measures;
  };
  if (products == 0) {
    throw ValueError(
        "the model has no float32 dense layer or convolution; LSTMs and depthwise convolutions "
        "stay "
        "float32");
  }
  if (parts.predict) parts.predict = [own = marked(parts.predict(), products)] { return own; };
  parts.keeps_draws = true;
  const Model assembled = assemble_model(parts);
  Model changed = model;
  changed.forward = assembled.forward;
  changed.predict = assembled.predict;
  return changed;
}

}  // namespace hansa::learning
