#include "hansa/formats/asset_references.h"

#include <algorithm>

#include "hansa/base/interrupt.h"
#include "hansa/ir/traversal.h"
#include "hansa/local/graph_program.h"

namespace hansa {
namespace {

constexpr const char* kHash = "_asset";

using NodeTest = bool (*)(const Node&);

bool holds_asset(const Node& node) {
  if (node.op != "Const") return false;
  const auto found = node.attrs.find("value");
  const Tensor* value = found == node.attrs.end() ? nullptr : found->second.get_if<Tensor>();
  return value != nullptr && is_asset(*value);
}

bool is_reference(const Node& node) {
  return node.op == "Placeholder" && node.attrs.contains(kHash);
}

TensorSpec spec_in(const Node& reference) {
  return {get_attr<DType>(reference.attrs, "dtype"), get_attr<Shape>(reference.attrs, "shape")};
}

/// Nothing if `is_wanted` holds for none of its nodes.
std::optional<Graph> change_nodes(const Graph& graph, NodeTest is_wanted,
                                  const std::function<void(Node&)>& change) {
  const Library& library = graph.library();
  const auto has_any = [&](const Function& each) {
    return std::ranges::any_of(each.nodes, is_wanted);
  };
  if (std::ranges::none_of(graph.nodes(), is_wanted) &&
      std::ranges::none_of(library.functions(), has_any)) {
    return std::nullopt;
  }
  const auto changed = [&](std::vector<Node> nodes) {
    for (Node& node : nodes) {
      if (is_wanted(node)) change(node);
    }
    return nodes;
  };
  std::vector<Function> functions = library.functions();
  for (Function& function : functions) function.nodes = changed(std::move(function.nodes));
  return Graph(changed(graph.nodes()),
               Library(std::move(functions), library.gradients(), library.extra()), graph.extra());
}

/// Uses of one graph go on sharing it.
Expr change_nodes(const Expr& computation, NodeTest is_wanted,
                  const std::function<void(Node&)>& change) {
  std::map<const GraphProgram*, std::optional<Expr>> done;
  const auto rewrite = [&](const Expr& part) -> std::optional<Expr> {
    if (part.kind() != Expr::Kind::kCompiled) return std::nullopt;
    const auto* program = dynamic_cast<const GraphProgram*>(part.program().get());
    if (program == nullptr) return std::nullopt;
    const auto [entry, is_new] = done.try_emplace(program);
    if (!is_new) return entry->second;
    if (std::optional<Graph> graph = change_nodes(program->graph(), is_wanted, change)) {
      GraphProgram::Parts parts = program->parts();
      parts.graph = *std::move(graph);
      entry->second = Expr::compiled(std::make_shared<const GraphProgram>(std::move(parts)));
    }
    return entry->second;
  };
  return transform_preorder(computation, rewrite).expr;
}

}  // namespace

Expr without_assets(const Expr& computation, Assets& assets) {
  return change_nodes(computation, holds_asset, [&](Node& node) {
    check_interruption();
    const Tensor asset = get_attr<Tensor>(node.attrs, "value");
    const std::string hash = hash_of_asset(asset);
    assets.emplace(hash, asset);
    node.op = "Placeholder";
    node.attrs.erase("value");
    node.attrs.insert({{"shape", asset.shape()}, {kHash, hash}});
  });
}

AssetSpecs assets_named_in(const Expr& computation) {
  AssetSpecs specs;
  const auto note = [&](const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      if (is_reference(node))
        add_asset_spec(specs, get_attr<std::string>(node.attrs, kHash), spec_in(node));
    }
  };
  visit_preorder(computation, [&](const Expr& part) {
    if (part.kind() != Expr::Kind::kCompiled) return;
    const auto* program = dynamic_cast<const GraphProgram*>(part.program().get());
    if (program == nullptr) return;
    note(program->graph().nodes());
    for (const Function& function : program->graph().library().functions()) note(function.nodes);
  });
  return specs;
}

Expr with_assets(const Expr& computation, const Assets& assets) {
  return change_nodes(computation, is_reference, [&](Node& node) {
    const std::string hash = get_attr<std::string>(node.attrs, kHash);
    const auto found = assets.find(hash);
    if (found == assets.end() || found->second.spec() != spec_in(node))
      throw ValueError("it lacks the asset {:.64}, a frozen {}", hash, spec_in(node));
    node.op = "Const";
    node.attrs.erase("shape");
    node.attrs.erase(kHash);
    node.attrs.insert_or_assign("value", found->second);
  });
}

Assets held_assets(const AssetSpecs& specs) {
  Assets assets;
  for (const auto& [hash, spec] : specs) {
    if (std::optional<Tensor> asset = find_asset(hash, spec))
      assets.emplace(hash, *std::move(asset));
  }
  return assets;
}

}  // namespace hansa
