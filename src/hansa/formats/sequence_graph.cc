#include "hansa/formats/sequence_graph.h"

#include "hansa/base/limits.h"
#include "hansa/base/random.h"
#include "hansa/engine/engine.h"
#include "hansa/ops/lazy_dataset.h"
#include "hansa/tensor/random_dataset.h"

namespace hansa::internal {
namespace {

/// A graph's dataset as one of a declared type, which a file's graph is not trusted to have.
class Typing : public std::enable_shared_from_this<Typing> {
 public:
  /// `owner` is whatever the source needs to stay alive.
  Typing(Type element, std::vector<size_t> order, std::shared_ptr<const void> owner)
      : owner_(std::move(owner)),
        element_(std::move(element)),
        leaves_(element_.leaves()),
        order_(std::move(order)) {}

  DatasetPtr of(Tensor handle, std::optional<uint64_t> call_key = std::nullopt) const {
    const DatasetPtr source = to_dataset(handle);
    const auto start = [self = shared_from_this(), source, call_key](uint64_t key) -> NextElement {
      // A reader that is no graph has no key to give.
      key = call_key ? derive_key(*call_key, key) : key == 0 ? fresh_key() : key;
      return [self, next = start_pass(source, key), components = std::vector<Tensor>(),
              position = size_t{0}](std::vector<Tensor>& element) mutable {
        if (!next(components)) return false;
        with_context([&] { return fmt::format("element {} of a sequence", position); },
                     [&] { self->arrange(components, element); });
        ++position;
        return true;
      };
    };
    return std::make_shared<Typed>(shared_from_this(), std::move(handle), start);
  }

 private:
  class Typed : public LazyDataset, public RandomDataset {
   public:
    Typed(std::shared_ptr<const Typing> typing, Tensor handle, Start start)
        : LazyDataset(std::array{&handle}, std::move(start),
                      [source = to_dataset(handle)] { return cardinality(source); }),
          typing_(std::move(typing)),
          handle_(std::move(handle)) {}

    DatasetPtr with_key(uint64_t key) const override { return typing_->of(handle_, key); }

   private:
    std::shared_ptr<const Typing> typing_;
    Tensor handle_;
  };

  void arrange(std::vector<Tensor>& components, std::vector<Tensor>& element) const {
    if (components.size() != order_.size()) {
      throw TypeError("expected {}, got {} tensors", element_, components.size());
    }
    element.resize(order_.size());
    for (size_t index = 0; index < order_.size(); ++index) {
      const Type& leaf = leaves_[order_[index]];
      Tensor& tensor = element[order_[index]] = std::move(components[index]);
      if (leaf.is_sequence()) {
        const Type& inner = leaf.element();
        tensor = to_tensor(
            std::make_shared<Typing>(inner, graph_component_order(inner), owner_)->of(tensor));
      } else if (tensor.dtype() != leaf.dtype() || !leaf.shape().covers(tensor.shape())) {
        throw TypeError("expected {} in {}, got {}", leaf, element_, tensor.spec());
      }
    }
  }

  std::shared_ptr<const void> owner_;
  Type element_;
  std::vector<Type> leaves_;
  std::vector<size_t> order_;
};

/// An eager shuffle or cache is written with a constant handle to its state in the writer's
/// process. Here it keeps a state of its own, as it does in a graph.
Graph without_foreign_handles(const Graph& graph) {
  std::vector<Node> nodes = graph.nodes();
  for (const Node& user : graph.nodes()) {
    const bool is_cache = user.op == "CacheDatasetV2";
    if ((!is_cache && user.op != "ShuffleDatasetV3") || user.inputs.empty()) continue;
    Node& handle = nodes[graph.index_of(user.inputs.back().node)];
    if (handle.op == "Const")
      handle = {.name = handle.name, .op = is_cache ? "DummyMemoryCache" : "DummySeedGenerator"};
  }
  return Graph(std::move(nodes), graph.library(), graph.extra());
}

/// The elements of a sequence, with their components in a graph's order.
using Rows = std::vector<std::vector<Tensor>>;

Tensor stack(std::span<const std::vector<Tensor>> rows, size_t component) {
  const Tensor& first = rows[0][component];
  Tensor all(first.dtype(), Shape{std::ssize(rows)}.concat(first.shape()));
  for (size_t index = 0; index < rows.size(); ++index) {
    copy_elements(rows[index][component], 0, all, index * first.size(), first.size());
  }
  return all;
}

Tensor no_rows(const TensorSpec& spec) {
  std::vector<int64_t> dims = {0};
  for (const int64_t size : spec.shape.dims()) dims.push_back(std::max<int64_t>(size, 0));
  return {spec.dtype, Shape(dims)};
}

class Builder {
 public:
  Graph whole(const Dataset& dataset, const Type& element) && {
    Endpoint result = sequence(dataset, element);
    nodes_.push_back({.name = "dataset",
                      .op = "_Retval",
                      .inputs = {std::move(result)},
                      .attrs = {{"T", DType::kVariant}, {"index", 0}}});
    return Graph(std::move(nodes_));
  }

 private:
  /// An element's type, as a graph sees it.
  struct Layout {
    std::vector<Type> leaves;
    Attr dtypes;
    Attr shapes;
  };

  static Layout layout_of(const Type& element) {
    const std::vector<Type> declared = element.leaves();
    if (declared.empty()) {
      throw TypeError("a tf.data graph cannot hold elements of type {}, with no tensor", element);
    }
    std::vector<Type> leaves;
    AttrList dtypes;
    AttrList shapes;
    for (const size_t index : graph_component_order(element)) {
      const TensorSpec spec = carrier_spec(leaves.emplace_back(declared[index]));
      dtypes.dtypes.push_back(spec.dtype);
      shapes.shapes.push_back(spec.shape);
    }
    return {std::move(leaves), std::move(dtypes), std::move(shapes)};
  }

  Rows read_rows(const Dataset& dataset, const Type& element) {
    const std::vector<size_t> order = graph_component_order(element);
    Rows rows;
    const auto iterator = dataset.iterate();
    for (std::vector<Tensor> leaves; iterator->next(leaves);) {
      check_written_elements(++elements_);
      unflatten(leaves, element);
      std::vector<Tensor>& row = rows.emplace_back();
      for (const size_t index : order) {
        bytes_ += leaves[index].bytes();
        row.push_back(std::move(leaves[index]));
      }
      if (bytes_ > limits::kMessageBytes) {
        throw LimitError("a sequence is larger than the limit of {} bytes", limits::kMessageBytes);
      }
    }
    return rows;
  }

  Endpoint sequence(const Dataset& dataset, const Type& element) {
    const Layout layout = layout_of(element);
    const Rows rows = read_rows(dataset, element);
    const bool nested = element.contains(Type::Kind::kSequence);
    if (rows.empty()) return empty(layout, nested);
    std::vector<Endpoint> pieces;
    for (auto begin = rows.begin(); begin != rows.end();) {
      const auto end = std::find_if(begin + 1, rows.end(), [&](const std::vector<Tensor>& row) {
        return nested || !std::ranges::equal(row, *begin, {}, &Tensor::shape, &Tensor::shape);
      });
      pieces.push_back(piece({begin, end}, layout));
      begin = end;
    }
    return concatenate(pieces, layout);
  }

  /// Rows of equal shapes are slices of one constant per component.
  Endpoint piece(std::span<const std::vector<Tensor>> rows, const Layout& layout) {
    std::vector<Endpoint> inputs;
    for (size_t index = 0; index < layout.leaves.size(); ++index) {
      const Type& leaf = layout.leaves[index];
      const Tensor& first = rows[0][index];
      inputs.push_back(leaf.is_sequence()
                           ? sequence(*to_dataset(first), leaf.element())
                           : constant(rows.size() == 1 ? first : stack(rows, index)));
    }
    return source(rows.size() == 1 ? "TensorDataset" : "TensorSliceDataset", inputs, layout);
  }

  Endpoint empty(const Layout& layout, bool nested) {
    std::vector<Endpoint> inputs;
    for (const Type& leaf : layout.leaves) {
      if (leaf.is_sequence()) {
        inputs.push_back(sequence(*make_dataset({}), leaf.element()));
      } else {
        const Tensor none = no_rows(leaf.spec());
        inputs.push_back(
            constant(nested ? Tensor::zeros(none.dtype(), none.shape().slice(1)) : none));
      }
    }
    if (!nested) return source("TensorSliceDataset", inputs, layout);
    // No constant holds datasets, so this takes none of one element.
    return transform(
        "TakeDataset",
        {source("TensorDataset", inputs, layout), constant(Tensor::scalar(int64_t{0}))}, layout);
  }

  Endpoint concatenate(std::span<const Endpoint> pieces, const Layout& layout) {
    if (pieces.size() == 1) return pieces[0];
    const size_t half = pieces.size() / 2;
    return transform(
        "ConcatenateDataset",
        {concatenate(pieces.first(half), layout), concatenate(pieces.subspan(half), layout)},
        layout);
  }

  Endpoint constant(const Tensor& value) {
    return add("Const", {}, {{"dtype", value.dtype()}, {"value", value}});
  }

  Endpoint source(const char* op, const std::vector<Endpoint>& inputs, const Layout& layout) {
    return add(op, inputs, {{"Toutput_types", layout.dtypes}, {"output_shapes", layout.shapes}});
  }

  Endpoint transform(const char* op, const std::vector<Endpoint>& inputs, const Layout& layout) {
    return add(op, inputs, {{"output_types", layout.dtypes}, {"output_shapes", layout.shapes}});
  }

  Endpoint add(const char* op, const std::vector<Endpoint>& inputs, Attrs attrs) {
    nodes_.push_back({.name = fmt::format("n{}", nodes_.size()),
                      .op = op,
                      .inputs = inputs,
                      .attrs = std::move(attrs)});
    return {nodes_.back().name};
  }

  std::vector<Node> nodes_;
  size_t elements_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

SequenceGraph::SequenceGraph(const Graph& graph) {
  Subgraph subgraph{.graph = without_foreign_handles(graph)};
  for (const Node& node : graph.nodes()) {
    if (node.op != "_Retval") continue;
    subgraph.outputs.insert(subgraph.outputs.end(), node.inputs.begin(), node.inputs.end());
    std::ranges::copy(node.control_inputs, std::back_inserter(subgraph.targets));
  }
  if (subgraph.outputs.size() != 1) {
    throw ValueError("expected one _Retval in a sequence's graph, got {}", subgraph.outputs.size());
  }
  callable_ = native_engine()->load(subgraph);
}

DatasetPtr SequenceGraph::run(const Type& element, std::vector<size_t> order, uint64_t key) const {
  if (!element.is_local()) throw TypeError("no sequence has elements of type {}", element);
  if (!std::ranges::is_permutation(order, graph_component_order(element)))
    throw ValueError("[{}] is not an order of the tensors of {}", join(order), element);
  struct Call {
    CallablePtr callable;
    Invocation invocation;
  };
  const auto call = std::make_shared<Call>(Call{callable_, {.random_key = key}});
  std::vector<Tensor> results;
  callable_->call({}, results, call->invocation);
  return std::make_shared<Typing>(element, std::move(order), call)->of(results[0]);
}

DatasetPtr run_sequence_graph(const Graph& graph, const Type& element) {
  return SequenceGraph(graph).run(element, graph_component_order(element), fresh_key());
}

Graph make_sequence_graph(const Dataset& dataset, const Type& element) {
  return Builder().whole(dataset, element);
}

void check_written_elements(size_t count) {
  if (count <= limits::kWrittenElements) return;
  throw LimitError("cannot write out a sequence of more than {} elements; is it endless?",
                   limits::kWrittenElements);
}

}  // namespace hansa::internal
