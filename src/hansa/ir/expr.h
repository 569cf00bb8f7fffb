// The federated IR: TFF's building blocks. It knows placements and no tensor ops.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/ir/intrinsic.h"
#include "hansa/types/type.h"

namespace hansa {

/// What a lambda or a block binds. Each one made is distinct; the name is only for printing.
class Variable {
 public:
  Variable(std::string name, Type type)
      : data_(std::make_shared<const Data>(Data{std::move(name), std::move(type)})) {}

  const std::string& name() const { return data_->name; }
  const Type& type() const { return data_->type; }
  /// A key for maps, valid while the variable lives.
  const void* id() const { return data_.get(); }

  bool operator==(const Variable&) const = default;

 private:
  struct Data {
    std::string name;
    Type type;
  };
  std::shared_ptr<const Data> data_;
};

/// A leaf of the IR: a function on local values whose inside the IR does not see.
class LocalProgram {
 public:
  virtual ~LocalProgram() = default;
  /// A function type.
  virtual const Type& type() const = 0;
  /// A hash of the contents, from which the default name is made.
  virtual uint64_t fingerprint() const = 0;
};

struct NamedExpr;
struct Local;

/// Immutable, cheap to copy, and type-checked when made: the factories throw a `TypeError`.
/// An accessor of one kind throws a `TypeError` on any other.
class Expr {
 public:
  enum class Kind {
    kReference,
    kSelection,
    kStruct,
    kCall,
    kLambda,
    kBlock,
    kIntrinsic,
    kCompiled,
    kLiteral,
    kData,
    kPlacement,
  };

  static Expr reference(Variable variable);
  static Expr selection(Expr source, size_t index);
  static Expr selection(Expr source, std::string_view name);
  static Expr structure(std::vector<NamedExpr> elements, StructTag tag = {});
  static Expr tuple(const std::vector<Expr>& elements);
  static Expr call(Expr function, std::optional<Expr> argument = std::nullopt);
  static Expr lambda(std::optional<Variable> parameter, Expr result);
  /// Locals are bound in order. Each variable's type must be assignable from its value's.
  static Expr block(std::vector<Local> locals, Expr result);
  /// `type` is the concrete instance.
  static Expr intrinsic(Intrinsic intrinsic, Type type);
  /// A call of the instance of the intrinsic that fits the argument.
  static Expr call(Intrinsic intrinsic, Expr argument);
  /// It prints as `comp#NAME`. The name defaults to the program's fingerprint.
  static Expr compiled(std::shared_ptr<const LocalProgram> program, std::string name = {});
  static Expr literal(Tensor value);
  /// A value that comes from outside. `content` is an uninterpreted serialized `Any`.
  static Expr data(std::string uri, Type type, std::string content = {});
  static Expr placement_literal(Placement placement);

  Kind kind() const;
  const Type& type() const;
  /// The levels of nesting, which `limits::kNesting` bounds.
  int depth() const;
  /// Equal for copies of one expression.
  const void* id() const { return data_.get(); }

  /// Of a reference.
  const Variable& variable() const;
  /// Of a selection.
  const Expr& source() const;
  size_t index() const;
  bool selects_by_name() const;
  /// Of a struct. The names are in the type.
  const std::vector<Expr>& elements() const;
  /// Of a call.
  const Expr& function() const;
  const std::optional<Expr>& argument() const;
  /// Of a lambda.
  const std::optional<Variable>& parameter() const;
  /// Of a block.
  const std::vector<Local>& locals() const;
  /// Of a lambda or a block.
  const Expr& result() const;
  Intrinsic which_intrinsic() const;
  /// Of an intrinsic: where a user wrote it, as `SourcePlace` told when it was made. It is only for
  /// messages, and is in no file.
  const std::string& origin() const;
  /// Of a compiled computation.
  const std::shared_ptr<const LocalProgram>& program() const;
  std::string name() const;
  /// Of a literal.
  const Tensor& value() const;
  /// Of data.
  const std::string& uri() const;
  const std::string& content() const;
  Placement placement() const;

 private:
  struct Data;
  explicit Expr(Data data);
  template <Kind kKind>
  const auto& as() const;

  std::shared_ptr<const Data> data_;
};

/// While it lives, the intrinsics that this thread makes have `place`, such as "mine.py:12", as
/// their origin.
class SourcePlace {
 public:
  explicit SourcePlace(std::string place);
  ~SourcePlace();
  SourcePlace(const SourcePlace&) = delete;
  SourcePlace& operator=(const SourcePlace&) = delete;

 private:
  std::string outer_;
};

/// An empty name means none.
struct NamedExpr {
  std::string name;
  Expr value;
};

struct Local {
  Variable variable;
  Expr value;
};

/// TFF's compact form, such as `(x -> federated_sum(x))`.
std::string to_string(const Expr& expr);
template <>
inline constexpr bool kPrintable<Expr> = true;

/// TFF's formatted form, with a line for each local and each element of a struct.
std::string to_formatted_string(const Expr& expr);

}  // namespace hansa
