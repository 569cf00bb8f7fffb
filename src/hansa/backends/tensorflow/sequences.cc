#include "hansa/backends/tensorflow/sequences.h"

#include "hansa/formats/graph_format.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/local/graph_program.h"

namespace hansa::tensorflow {
namespace {

/// The tensors of an element as a graph orders them, in a struct with no names.
Type components_of(const Type& element) {
  const std::vector<Type> leaves = element.leaves();
  if (leaves.empty() || element.contains(Type::Kind::kSequence)) {
    throw TypeError("a sequence of {} cannot pass between Hansa and TensorFlow", element);
  }
  std::vector<Type> components;
  for (const size_t index : graph_component_order(element)) components.push_back(leaves[index]);
  return Type::tuple(components);
}

Node placeholder_of(std::string name, DType dtype) {
  return {.name = std::move(name), .op = "Placeholder", .attrs = {{"dtype", dtype}}};
}

}  // namespace

EnteringSequence::EnteringSequence(const Type& element, Node& placeholder, const std::string& scope,
                                   std::vector<Node>& added)
    : components_(components_of(element)), input_{scope + "graph_def"} {
  added.push_back(placeholder_of(input_.node, DType::kString));
  placeholder = {.name = placeholder.name, .op = "DatasetFromGraph", .inputs = {input_}};
}

Tensor EnteringSequence::serialize(const Dataset& dataset) const {
  return Tensor::scalar(serialize_graph(internal::make_sequence_graph(dataset, components_)));
}

class LeavingSequence::Remote : public Dataset {
 public:
  Remote(LeavingSequence requests, std::shared_ptr<const Session> session, ForeignTensor variant)
      : requests_(std::move(requests)),
        session_(std::move(session)),
        variant_{std::move(variant)} {}

  std::unique_ptr<Iterator> iterate() const override { return std::make_unique<Pass>(*this); }

 private:
  class Pass : public Iterator {
   public:
    explicit Pass(const Remote& dataset)
        : requests_(dataset.requests_),
          session_(*dataset.session_),
          handle_(session_.run(requests_.start_, dataset.variant_)) {}

    ~Pass() override {
      try {
        session_.run(requests_.finish_, handle_);
      } catch (const Error&) {
        // The iterator then goes with its session.
      }
    }

    bool next(std::vector<Tensor>& element) override {
      element.clear();
      const auto components = session_.advance(requests_.next_, handle_);
      if (!components) return false;
      for (const ForeignTensor& component : *components)
        element.push_back(from_foreign(session_.api(), component));
      return true;
    }

   private:
    const LeavingSequence& requests_;
    const Session& session_;
    std::vector<ForeignTensor> handle_;
  };

  LeavingSequence requests_;
  std::shared_ptr<const Session> session_;
  std::vector<ForeignTensor> variant_;
};

// A resource cannot be fetched and fed again, so each pass knows its iterator by a string.
LeavingSequence::LeavingSequence(const Type& element, const std::string& scope,
                                 std::vector<Node>& added) {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const Type& leaf : components_of(element).leaves()) {
    dtypes.push_back(leaf.dtype());
    shapes.push_back(leaf.shape());
  }
  const Attrs layout = {{"output_types", dtypes}, {"output_shapes", shapes}};
  const auto add = [&](const std::string& op, std::vector<Endpoint> inputs, Attrs attrs = {}) {
    added.push_back(
        {.name = scope + op, .op = op, .inputs = std::move(inputs), .attrs = std::move(attrs)});
    return Endpoint{added.back().name};
  };
  const Endpoint dataset{added.emplace_back(placeholder_of(scope + "data", DType::kVariant)).name};
  const Endpoint fresh = add("AnonymousIterator", {}, layout);
  start_ = {.inputs = {dataset},
            .outputs = {add("IteratorToStringHandle", {fresh})},
            .targets = {add("MakeIterator", {dataset, fresh}).node}};

  const Endpoint handle{added.emplace_back(placeholder_of(scope + "pass", DType::kString)).name};
  const Endpoint iterator = add("IteratorFromStringHandleV2", {handle}, layout);
  const Endpoint next = add("IteratorGetNext", {iterator}, layout);
  next_.inputs = {handle};
  for (int index = 0; index < std::ssize(dtypes); ++index)
    next_.outputs.push_back({next.node, index});
  finish_ = {.inputs = {handle}, .targets = {add("DestroyResourceOp", {iterator}).node}};
}

DatasetPtr LeavingSequence::wrap(std::shared_ptr<const Session> session,
                                 ForeignTensor variant) const {
  return std::make_shared<Remote>(*this, std::move(session), std::move(variant));
}

}  // namespace hansa::tensorflow
