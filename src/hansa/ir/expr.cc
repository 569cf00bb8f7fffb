#include "hansa/ir/expr.h"

#include <array>
#include <utility>
#include <variant>

#include "hansa/base/nesting.h"

namespace hansa {
namespace {

struct Selection {
  Expr source;
  size_t index;
  bool by_name;
};
struct Call {
  Expr function;
  std::optional<Expr> argument;
};
struct Lambda {
  std::optional<Variable> parameter;
  Expr result;
};
struct Block {
  std::vector<Local> locals;
  Expr result;
};
struct Compiled {
  std::shared_ptr<const LocalProgram> program;
  std::string name;
};
struct External {
  std::string uri;
  std::string content;
};

}  // namespace

struct Expr::Data {
  Type type;
  /// In the order of `Kind`.
  std::variant<Variable, Selection, std::vector<Expr>, Call, Lambda, Block, Intrinsic, Compiled,
               Tensor, External, Placement>
      parts;
  int depth = 1;
  /// Counts a shared part once per use, as every walk does.
  int64_t size = 1;
  std::string origin;
};

namespace {
thread_local std::string current_place;
}  // namespace

SourcePlace::SourcePlace(std::string place)
    : outer_(std::exchange(current_place, std::move(place))) {}
SourcePlace::~SourcePlace() { current_place = std::move(outer_); }

const std::string& Expr::origin() const { return data_->origin; }

Expr::Expr(Data data) {
  const auto absorb = [&](const Expr& child) {
    data.depth = std::max(data.depth, child.data_->depth + 1);
    data.size += child.data_->size;
  };
  if (const auto* selection = std::get_if<Selection>(&data.parts)) absorb(selection->source);
  if (const auto* elements = std::get_if<std::vector<Expr>>(&data.parts))
    std::ranges::for_each(*elements, absorb);
  if (const auto* call = std::get_if<Call>(&data.parts)) {
    absorb(call->function);
    if (call->argument) absorb(*call->argument);
  }
  if (const auto* lambda = std::get_if<Lambda>(&data.parts)) absorb(lambda->result);
  if (const auto* block = std::get_if<Block>(&data.parts)) {
    for (const Local& local : block->locals) absorb(local.value);
    absorb(block->result);
  }
  if (std::holds_alternative<Intrinsic>(data.parts)) data.origin = current_place;
  check_nesting(data.depth, "an expression");
  if (data.size > limits::kOperations)
    throw LimitError("an expression has more than {} parts", limits::kOperations);
  data_ = std::make_shared<const Data>(std::move(data));
}

template <Expr::Kind kKind>
const auto& Expr::as() const {
  static constexpr std::array kNames = {
      "a reference", "a selection", "a struct",     "a call",
      "a lambda",    "a block",     "an intrinsic", "a compiled computation",
      "a literal",   "data",        "a placement"};
  constexpr auto kIndex = static_cast<size_t>(kKind);
  if (kind() != kKind)
    throw TypeError("expected {}, got {}", kNames[kIndex], kNames[data_->parts.index()]);
  return std::get<kIndex>(data_->parts);
}

Expr Expr::reference(Variable variable) { return Expr({variable.type(), std::move(variable)}); }

Expr Expr::selection(Expr source, size_t index) {
  return Expr({source.type()[index], Selection{std::move(source), index, false}});
}

Expr Expr::selection(Expr source, std::string_view name) {
  const size_t index = source.type().index_of(name);
  return Expr({source.type()[index], Selection{std::move(source), index, true}});
}

Expr Expr::structure(std::vector<NamedExpr> elements, StructTag tag) {
  std::vector<Field> fields;
  std::vector<Expr> values;
  for (NamedExpr& element : elements) {
    fields.push_back({std::move(element.name), element.value.type()});
    values.push_back(std::move(element.value));
  }
  return Expr({Type::structure(std::move(fields), tag), std::move(values)});
}

Expr Expr::tuple(const std::vector<Expr>& elements) {
  std::vector<NamedExpr> unnamed;
  unnamed.reserve(elements.size());
  for (const Expr& element : elements) unnamed.push_back({"", element});
  return structure(std::move(unnamed));
}

Expr Expr::call(Expr function, std::optional<Expr> argument) {
  const Type type = function.type();
  if (!type.is_function()) throw TypeError("a value of type {} cannot be called", type);
  if (type.parameter().has_value() != argument.has_value()) {
    throw TypeError("a function of type {} was called with {}", type,
                    argument ? to_string(argument->type()) : "no argument");
  }
  if (argument) {
    with_context([] { return "the argument of a call"; },
                 [&] { type.parameter()->check_assignable_from(argument->type()); });
  }
  return Expr({type.result(), Call{std::move(function), std::move(argument)}});
}

Expr Expr::lambda(std::optional<Variable> parameter, Expr result) {
  const std::optional<Type> taken = parameter ? std::optional(parameter->type()) : std::nullopt;
  return Expr(
      {Type::function(taken, result.type()), Lambda{std::move(parameter), std::move(result)}});
}

Expr Expr::block(std::vector<Local> locals, Expr result) {
  for (const Local& local : locals) {
    with_context([&] { return fmt::format("the local '{}'", local.variable.name()); },
                 [&] { local.variable.type().check_assignable_from(local.value.type()); });
  }
  return Expr({result.type(), Block{std::move(locals), std::move(result)}});
}

Expr Expr::intrinsic(Intrinsic intrinsic, Type type) {
  check_intrinsic_type(intrinsic, type);
  return Expr({std::move(type), intrinsic});
}

Expr Expr::call(Intrinsic intrinsic, Expr argument) {
  const Type type = Type::function(argument.type(), intrinsic_result(intrinsic, argument.type()));
  return call(Expr({type, intrinsic}), std::move(argument));
}

Expr Expr::compiled(std::shared_ptr<const LocalProgram> program, std::string name) {
  if (!program) throw ValueError("a compiled computation needs a program, got a null pointer");
  return Expr({program->type(), Compiled{std::move(program), std::move(name)}});
}

Expr Expr::literal(Tensor value) { return Expr({value.spec(), std::move(value)}); }

Expr Expr::data(std::string uri, Type type, std::string content) {
  return Expr({std::move(type), External{std::move(uri), std::move(content)}});
}

Expr Expr::placement_literal(Placement placement) {
  return Expr({Type::placement_type(), placement});
}

Expr::Kind Expr::kind() const { return static_cast<Kind>(data_->parts.index()); }
const Type& Expr::type() const { return data_->type; }
int Expr::depth() const { return data_->depth; }
const Variable& Expr::variable() const { return as<Kind::kReference>(); }
const Expr& Expr::source() const { return as<Kind::kSelection>().source; }
size_t Expr::index() const { return as<Kind::kSelection>().index; }
bool Expr::selects_by_name() const { return as<Kind::kSelection>().by_name; }
const std::vector<Expr>& Expr::elements() const { return as<Kind::kStruct>(); }
const Expr& Expr::function() const { return as<Kind::kCall>().function; }
const std::optional<Expr>& Expr::argument() const { return as<Kind::kCall>().argument; }
const std::optional<Variable>& Expr::parameter() const { return as<Kind::kLambda>().parameter; }
const std::vector<Local>& Expr::locals() const { return as<Kind::kBlock>().locals; }
Intrinsic Expr::which_intrinsic() const { return as<Kind::kIntrinsic>(); }
const std::shared_ptr<const LocalProgram>& Expr::program() const {
  return as<Kind::kCompiled>().program;
}
const Tensor& Expr::value() const { return as<Kind::kLiteral>(); }
const std::string& Expr::uri() const { return as<Kind::kData>().uri; }
const std::string& Expr::content() const { return as<Kind::kData>().content; }
Placement Expr::placement() const { return as<Kind::kPlacement>(); }

const Expr& Expr::result() const {
  return kind() == Kind::kBlock ? as<Kind::kBlock>().result : as<Kind::kLambda>().result;
}

std::string Expr::name() const {
  const Compiled& compiled = as<Kind::kCompiled>();
  if (!compiled.name.empty()) return compiled.name;
  return fmt::format("{:08x}", static_cast<uint32_t>(compiled.program->fingerprint()));
}

}  // namespace hansa
