#include <unordered_map>

#include "hansa/formats/computation_format.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/programs.h"
#include "hansa/formats/wire/types.h"
#include "hansa/ir/verify.h"

namespace hansa::wire {
namespace {

/// A file binds by name, so the writer notes where each variable's name goes, and fills the names
/// in at the end, when it knows which of them another variable would capture.
class Names {
 public:
  void bind(const Variable& variable, std::string* slot) {
    scope_[variable.name()].push_back(variable.id());
    use(variable, slot);
  }

  void unbind(const Variable& variable) { scope_[variable.name()].pop_back(); }

  void use(const Variable& variable, std::string* slot) {
    slots_.emplace_back(variable, slot);
    if (variable.name().empty() || scope_[variable.name()].back() != variable.id()) {
      renamed_.try_emplace(variable.id());
    }
  }

  void fill_in() {
    size_t count = 0;
    for (const auto& [variable, slot] : slots_) {
      const auto found = renamed_.find(variable.id());
      if (found == renamed_.end()) {
        *slot = variable.name();
        continue;
      }
      std::string& name = found->second;
      while (name.empty() || scope_.contains(name)) {
        name = fmt::format("{}_{}", variable.name(), ++count);
      }
      *slot = name;
    }
  }

 private:
  /// For each name that any variable has, those in scope, from the outermost to the innermost.
  std::unordered_map<std::string_view, std::vector<const void*>> scope_;
  std::unordered_map<const void*, std::string> renamed_;
  std::vector<std::pair<Variable, std::string*>> slots_;
};

class Writer {
 public:
  void whole(const Expr& expr, Computation& out) {
    std::string unused;
    for (const Variable& variable : free_variables(expr)) names_.bind(variable, &unused);
    write(expr, out);
    names_.fill_in();
  }

 private:
  void write(const Expr& expr, Computation& out) {
    const bool is_leaf = expr.depth() == 1;
    if (is_leaf) write_body(expr, out);
    write_type(expr.type(), *out.mutable_type());
    // Each use of a shared type or graph is a copy, so a small expression can make a huge file.
    check_message_size(bytes_ += out.ByteSizeLong());
    if (!is_leaf) write_body(expr, out);
  }

  void write_body(const Expr& expr, Computation& out) {
    switch (expr.kind()) {
      case Expr::Kind::kReference:
        names_.use(expr.variable(), out.mutable_reference()->mutable_name());
        break;
      case Expr::Kind::kSelection:
        write(expr.source(), *out.mutable_selection()->mutable_source());
        out.mutable_selection()->set_index(static_cast<int32_t>(expr.index()));
        break;
      case Expr::Kind::kStruct:
        structure(expr, *out.mutable_struct_());
        break;
      case Expr::Kind::kCall:
        write(expr.function(), *out.mutable_call()->mutable_function());
        if (expr.argument()) write(*expr.argument(), *out.mutable_call()->mutable_argument());
        break;
      case Expr::Kind::kLambda:
        lambda(expr, *out.mutable_lambda());
        break;
      case Expr::Kind::kBlock:
        block(expr, *out.mutable_block());
        break;
      case Expr::Kind::kIntrinsic:
        out.mutable_intrinsic()->set_uri(to_string(expr.which_intrinsic()));
        break;
      case Expr::Kind::kCompiled: {
        const auto [entry, is_new] = programs_.try_emplace(expr.program().get(), &out);
        is_new ? write_program(expr, out) : out.CopyFrom(*entry->second);
        out.clear_type();
        break;
      }
      case Expr::Kind::kLiteral:
        write_array(expr.value(), true, *out.mutable_literal()->mutable_value());
        break;
      case Expr::Kind::kData:
        out.mutable_data()->set_uri(expr.uri());
        if (expr.content().empty()) break;
        parse_into(*out.mutable_data()->mutable_content(), expr.content(), Encoding::kBinary);
        break;
      case Expr::Kind::kPlacement:
        write_placement(expr.placement(), *out.mutable_placement());
        break;
    }
  }

  void structure(const Expr& expr, Computation::Struct& out) {
    for (size_t index = 0; index < expr.elements().size(); ++index) {
      Computation::Named& element = *out.add_element();
      element.set_name(expr.type().fields()[index].name);
      write(expr.elements()[index], *element.mutable_value());
    }
  }

  void lambda(const Expr& expr, Computation::Lambda& out) {
    if (expr.parameter()) names_.bind(*expr.parameter(), out.mutable_parameter_name());
    write(expr.result(), *out.mutable_result());
    if (expr.parameter()) names_.unbind(*expr.parameter());
  }

  void block(const Expr& expr, Computation::Block& out) {
    for (const Local& local : expr.locals()) {
      Computation::Named& named = *out.add_local();
      write(local.value, *named.mutable_value());
      names_.bind(local.variable, named.mutable_name());
    }
    write(expr.result(), *out.mutable_result());
    for (const Local& local : expr.locals()) names_.unbind(local.variable);
  }

  Names names_;
  /// Where each program was first written.
  std::unordered_map<const LocalProgram*, const Computation*> programs_;
  size_t bytes_ = 0;
};

}  // namespace
}  // namespace hansa::wire

namespace hansa {

std::string serialize_computation(const Expr& computation, Encoding encoding) {
  verify_closed(computation);
  return serialize_expression(computation, encoding);
}

std::string serialize_expression(const Expr& expr, Encoding encoding) {
  wire::Computation message;
  wire::Writer().whole(expr, message);
  return wire::serialize(message, encoding);
}

}  // namespace hansa
