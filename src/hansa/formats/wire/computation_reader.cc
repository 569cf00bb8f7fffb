#include <unordered_map>

#include "hansa/base/nesting.h"
#include "hansa/formats/computation_format.h"
#include "hansa/formats/trail.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/programs.h"
#include "hansa/formats/wire/types.h"

namespace hansa::wire {
namespace {

using Declared = std::optional<hansa::Type>;

/// What a name stands for.
struct Binder {
  hansa::Type type;
  /// A file gives a local no type but that of its value, and its references may declare a wider
  /// one. So a local's variable is made at its first use, and can have that use's type.
  std::optional<Variable> variable;
  /// If a later use does not fit the first: the variable with the value's own type.
  std::optional<Variable> exact;
};

/// `expr` under a type that is assignable from its own.
Expr widened(Expr expr, const hansa::Type& type) {
  if (expr.type() == type) return expr;
  with_context([] { return "the body does not have its declared type"; },
               [&] { type.check_assignable_from(expr.type()); });
  const Variable variable("value", type);
  return Expr::block({{variable, std::move(expr)}}, Expr::reference(variable));
}

const hansa::Type& required(const Declared& type) {
  if (!type) throw ValueError("the computation does not declare its type");
  return *type;
}

class Reader {
 public:
  Reader(const ReadOptions& options, bool is_closed)
      : options_(options), is_closed_(is_closed), budget_(options.padding_bytes) {}

  Expr whole(Computation& node) {
    return trail_.report([&] { return read(node); });
  }

 private:
  Expr read(Computation& node) {
    const NestingGuard guard(depth_, "a computation");
    Declared type;
    if (node.has_type()) type = trail_.enter("type", [&] { return read_type(node.type()); });
    Expr body = read_body(node, type);
    return type ? widened(std::move(body), *type) : body;
  }

  Expr part(std::string_view path, Computation* node) {
    return trail_.enter(path, [&] { return read(*node); });
  }

  Expr item(std::string_view path, size_t index, Computation::Named& named) {
    return trail_.enter(
        path, [&] { return trail_.enter(index, [&] { return read(*named.mutable_value()); }); });
  }

  Expr read_body(Computation& node, const Declared& type) {
    switch (node.kind_case()) {
      case Computation::kTensorflow:
      case Computation::kTensorflowFunction:
      case Computation::kXla:
        return program(node, required(type));
      case Computation::kIntrinsic:
        return intrinsic(node.intrinsic().uri(), required(type));
      case Computation::kLambda:
        return lambda(*node.mutable_lambda(), required(type));
      case Computation::kBlock:
        return block(*node.mutable_block());
      case Computation::kReference:
        return reference(node.reference().name(), type);
      case Computation::kCall:
        return call(*node.mutable_call());
      case Computation::kStruct:
        return structure(*node.mutable_struct_());
      case Computation::kSelection:
        return selection(*node.mutable_selection());
      case Computation::kData:
        return Expr::data(node.data().uri(), required(type), serialize(node.data().content()));
      case Computation::kPlacement:
        return Expr::placement_literal(read_placement(node.placement()));
      case Computation::kLiteral:
        return Expr::literal(read_array(*node.mutable_literal()->mutable_value()));
      case Computation::KIND_NOT_SET:
        break;
    }
    throw ValueError("expected a Computation, but it has no body; is the file empty or cut off?");
  }

  Expr program(Computation& node, const hansa::Type& type) {
    if (node.has_tensorflow()) node.mutable_tensorflow()->clear_cache_key();
    std::string key = serialize(node);
    const auto found = programs_.find(key);
    if (found != programs_.end()) return found->second;
    return programs_.emplace(std::move(key), read_program(node, type, budget_)).first->second;
  }

  Expr intrinsic(const std::string& uri, const hansa::Type& type) const {
    const Intrinsic named = parse_intrinsic(uri);
    const bool is_bitwidth = named == Intrinsic::kSecureSum && options_.secure_sum_is_bitwidth;
    return Expr::intrinsic(is_bitwidth ? Intrinsic::kSecureSumBitwidth : named, type);
  }

  Expr lambda(Computation::Lambda& lambda, const hansa::Type& type) {
    std::optional<Variable> parameter;
    std::vector<Binder>& binders = scope_[lambda.parameter_name()];
    if (type.parameter()) {
      parameter.emplace(lambda.parameter_name(), *type.parameter());
      binders.push_back({parameter->type(), parameter});
    }
    Expr result = part("lambda.result", lambda.mutable_result());
    if (parameter) binders.pop_back();
    return Expr::lambda(std::move(parameter), std::move(result));
  }

  Expr block(Computation::Block& block) {
    std::vector<Expr> values;
    for (Computation::Named& local : *block.mutable_local()) {
      values.push_back(item("block.local", values.size(), local));
      scope_[local.name()].push_back({values.back().type()});
    }
    Expr result = part("block.result", block.mutable_result());
    std::vector<Local> locals;
    for (int index = block.local_size() - 1; index >= 0; --index) {
      const std::string& name = block.local(index).name();
      std::vector<Binder>& binders = scope_[name];
      const Binder& binder = binders.back();
      if (binder.exact) locals.push_back({*binder.variable, Expr::reference(*binder.exact)});
      const std::optional<Variable>& first = binder.exact ? binder.exact : binder.variable;
      locals.push_back({first ? *first : Variable(name, binder.type), std::move(values[index])});
      binders.pop_back();
    }
    std::ranges::reverse(locals);
    return Expr::block(std::move(locals), std::move(result));
  }

  Expr reference(const std::string& name, const Declared& declared) {
    std::vector<Binder>& binders = scope_[name];
    if (binders.empty()) {
      if (is_closed_) throw ValueError("the name '{}' is not bound", name);
      binders.push_back({required(declared)});
    }
    Binder& binder = binders.back();
    const hansa::Type& type = declared ? *declared : binder.type;
    with_context([&] { return fmt::format("'{}' does not have its declared type", name); },
                 [&] { type.check_assignable_from(binder.type); });
    if (!binder.variable) binder.variable.emplace(name, type == binder.type ? binder.type : type);
    if (type.is_assignable_from(binder.variable->type())) return Expr::reference(*binder.variable);
    if (!binder.exact) binder.exact.emplace(name, binder.type);
    return Expr::reference(*binder.exact);
  }

  Expr call(Computation::Call& call) {
    Expr function = part("call.function", call.mutable_function());
    if (call.argument().kind_case() == Computation::KIND_NOT_SET) return Expr::call(function);
    return Expr::call(std::move(function), part("call.argument", call.mutable_argument()));
  }

  Expr structure(Computation::Struct& structure) {
    std::vector<NamedExpr> elements;
    for (Computation::Named& element : *structure.mutable_element()) {
      elements.push_back({element.name(), item("struct.element", elements.size(), element)});
    }
    return Expr::structure(std::move(elements));
  }

  Expr selection(Computation::Selection& selection) {
    Expr source = part("selection.source", selection.mutable_source());
    if (!selection.name().empty()) return Expr::selection(std::move(source), selection.name());
    if (selection.index() < 0) {
      throw TypeError("{} has no element at index {}", source.type(), selection.index());
    }
    return Expr::selection(std::move(source), static_cast<size_t>(selection.index()));
  }

  const ReadOptions& options_;
  bool is_closed_;
  PaddingBudget budget_;
  internal::Trail trail_;
  int depth_ = 0;
  /// For each name, its binders from the outermost to the innermost.
  std::unordered_map<std::string_view, std::vector<Binder>> scope_;
  /// By their bytes.
  std::unordered_map<std::string, Expr> programs_;
};

}  // namespace
}  // namespace hansa::wire

namespace hansa {

Expr deserialize_computation(std::string_view bytes, const ReadOptions& options) {
  return wire::parse_and_read<wire::Computation>(bytes, options.encoding, [&](auto& message) {
    return wire::Reader(options, true).whole(message);
  });
}

Expr deserialize_expression(std::string_view bytes, const ReadOptions& options) {
  return wire::parse_and_read<wire::Computation>(bytes, options.encoding, [&](auto& message) {
    return wire::Reader(options, false).whole(message);
  });
}

}  // namespace hansa
