// Internal. The contract of an op's lowering, and the table of them.
#pragma once

#include <map>

#include "hansa/backends/xla/hlo/primitives.h"
#include "hansa/graph/attr.h"

namespace hansa::xla {

/// One use of an op, which has passed the op's shape rule. Whatever has no answer here throws
/// `Unlowerable`, as a lowering does for what it cannot do.
class Use {
 public:
  virtual ~Use() = default;

  virtual Builder& builder() const = 0;
  virtual const Attrs& attrs() const = 0;
  template <typename T>
  const T& attr(std::string_view name) const {
    return get_attr<T>(attrs(), name);
  }

  virtual size_t input_count() const = 0;
  virtual Val input(size_t index) const = 0;
  Val operator[](size_t index) const { return input(index); }
  /// Whether the input's elements are known now, whatever the padding.
  virtual bool is_known(size_t index) const = 0;
  /// An argument whose elements are asked for becomes a constant of the program.
  virtual Tensor known(size_t index) const = 0;
  Axes integers(size_t index) const { return known(index).to_integers(); }
  /// The elements of an integer input that may follow from the padded sizes, as a shape does.
  virtual Dims sizes(size_t index) const = 0;

  virtual size_t output_count() const = 0;
  virtual DType output_dtype(size_t index = 0) const = 0;
  /// From the shape rule. The results must have them.
  virtual Dims output_dims(size_t index = 0) const = 0;
  /// For an axis of a result whose size depends on the data: `count` items of at most `bound`.
  Dim counted(const Val& count, int64_t bound) const { return builder().padded(count, bound); }

  /// The value of the variable whose handle is that input.
  virtual Val read(size_t index) const = 0;
  virtual void write(size_t index, const Val& value) = 0;

  /// Unless all of `holds` is true, the results are dropped and the host runs the graph again, for
  /// its error or its result. So use it wherever the op's kernel throws.
  virtual void require(const Val& holds) = 0;

  /// `derive_key` of the call's random key and the node's, as a uint64.
  virtual Val random_key() const = 0;
  /// For a node with a seed of its own: the blocks that it has drawn in this call, before it now
  /// draws `blocks` more. Both are uint64.
  virtual Val advance(const Val& blocks) = 0;
};

/// Gives the op's outputs.
using Lowering = std::function<Vals(Use&)>;

/// Ops of `OpKind::kView` need no entry, and the tracer has calls, branches, loops, lists and the
/// plain reads and writes of variables.
class Lowerings {
 public:
  /// `ops` are names with spaces between.
  void add(std::string_view ops, const Lowering& lowering);
  /// For ops with one output.
  void add(std::string_view ops, const std::function<Val(Use&)>& lowering);
  /// Null if there is none.
  const Lowering* find(std::string_view op) const;

 private:
  std::map<std::string, Lowering, std::less<>> by_op_;
};

const Lowerings& lowerings();

/// As `hansa::derive_key`, on uint64.
Val derive_key(const Val& key, const Val& label);
Val derive_key(const Val& key, uint64_t label);

}  // namespace hansa::xla
