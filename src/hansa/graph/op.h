// The contract of an op: its signature, shape rule, kernel and gradient, in one place.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hansa/backends/cpu/kernels/elementwise.h"
#include "hansa/graph/attr.h"
#include "hansa/graph/kernel.h"
#include "hansa/graph/signature.h"

namespace hansa {

class Symbol;
struct GradientContext;

/// What is known about a tensor before it is computed.
struct TensorInfo {
  DType dtype = DType::kInvalid;
  Shape shape = Shape::unknown_rank();
  /// Valid if the elements are known.
  Tensor value;
  /// The shape that a vector of partly known sizes spells, or that a handle's variable has.
  std::optional<Shape> spelled;

  static TensorInfo of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape(), tensor}; }
  TensorSpec spec() const { return {dtype, shape}; }
};

/// Loads a function that one of a node's attributes names.
using FunctionLoader = std::function<CallablePtr(const FunctionRef& function)>;

/// One use of an op. The inputs' count and dtypes fit the signature, and `attrs` has the defaults.
struct OpCall {
  std::string_view node_name;
  const Attrs& attrs;
  std::span<const TensorInfo> inputs;
  std::span<TensorInfo> outputs;
  /// Set only while a kernel is prepared.
  const FunctionLoader* load_function = nullptr;

  template <typename T>
  const T& attr(std::string_view name) const {
    return get_attr<T>(attrs, name);
  }
  const Shape& shape(size_t input) const { return inputs[input].shape; }
  DType dtype(size_t input) const { return inputs[input].dtype; }
  /// The shape of an input, which must have this rank; an unknown rank becomes this one.
  Shape shape_of_rank(size_t input, int rank) const;
  /// The elements of an integer input, if they are known.
  std::optional<std::vector<int64_t>> integers(size_t input) const;
  /// The shape that a vector of sizes spells, as far as it is known.
  Shape spelled_shape(size_t input) const;
};

enum class OpKind {
  /// The engine provides the outputs, from the shape rule, and the kernel fills them. The kernel
  /// must not keep an input. Given every input's value, the shape rule must give static shapes.
  kCompute,
  /// The output is the first input under the shape rule's shape. There is no kernel.
  kView,
  /// The kernel assigns its outputs, and may keep its inputs. It is prepared once, with whatever is
  /// known of the shapes. For results whose shape depends on the data, and for handles.
  kProduce,
};

/// Builds an op's outputs from its attributes and inputs, whose shapes may be unknown.
using OpFormula = std::function<std::vector<Symbol>(const Attrs&, const std::vector<Symbol>&)>;

struct OpDef {
  Attrs defaults;
  OpKind kind = OpKind::kCompute;
  /// A stateful op is never merged, folded or reordered with another. It is dropped only if it is a
  /// `kCompute` op on plain tensors, as a random draw is, and has outputs that nothing uses.
  bool stateful = false;
  /// The dtypes that the attribute `T` may have. Null means any.
  bool (*accepts)(DType) = nullptr;
  /// The inputs whose values `prepare` reads. A negative one counts from the end.
  std::vector<int> value_inputs;
  /// Whether an output with the dtype and the size of the first input is always a copy of it.
  bool copies_if_same_size = false;
  /// For an elementwise op, its float32 loop, which lets the engine fuse it with others.
  std::variant<std::monostate, kernels::UnaryOp, kernels::BinaryOp> loop;

  /// Sets the outputs' shapes, and their values where it can, from what is known of the inputs.
  /// It throws for inputs that cannot fit: kernels rely on that.
  std::function<void(const OpCall&)> infer;
  /// For `kCompute`, every shape is static and has passed `infer`.
  std::function<Kernel(const OpCall&)> prepare;
  /// One gradient per input, in order; missing or invalid ones mean that none flows.
  std::function<std::vector<Symbol>(const GradientContext&)> gradient;
  /// For an op of Hansa's own with a kernel for float32 alone: the same in TensorFlow's ops. Other
  /// dtypes and engines run that, and so does the native one with its passes off.
  OpFormula formula;

  /// Set by `OpRegistry::add`.
  Signature signature;

  const std::string& name() const { return signature.name; }
  bool can_run() const { return kind == OpKind::kView || prepare != nullptr; }
};

/// Completes `attrs`, checks a node's inputs against the op, and gives what is known of its
/// outputs.
std::vector<TensorInfo> check_node(const OpDef& op, std::string_view node_name,
                                   std::span<const TensorInfo> inputs, Attrs& attrs);

/// `builtin_ops()` has Hansa's own. Copy it to add yours.
class OpRegistry {
 public:
  /// `signature` is in the form of `Signature::parse`. An op with nothing but a signature cannot
  /// run, but graphs can be built with it and converted. Throws a `ValueError` if the name is
  /// taken.
  void add(std::string_view signature, OpDef op = {});
  void add(Signature signature, OpDef op = {});

  /// Null if there is none.
  const OpDef* find(std::string_view name) const;
  /// Throws a `ValueError` if there is none.
  const OpDef& at(std::string_view name) const;
  /// Sorted.
  std::vector<std::string> names() const;

 private:
  std::map<std::string, OpDef, std::less<>> ops_;
};

}  // namespace hansa
