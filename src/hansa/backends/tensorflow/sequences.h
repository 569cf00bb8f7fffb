// Internal. How datasets enter and leave a graph that TensorFlow runs.
#pragma once

#include "hansa/backends/tensorflow/session.h"
#include "hansa/tensor/dataset.h"
#include "hansa/types/type.h"

namespace hansa::tensorflow {

/// An argument is read to its end, and fed as a serialized tf.data graph.
class EnteringSequence {
 public:
  /// Makes `placeholder` read that graph, from a new one whose name starts with `scope`.
  EnteringSequence(const Type& element, Node& placeholder, const std::string& scope,
                   std::vector<Node>& added);

  const Endpoint& input() const { return input_; }
  Tensor serialize(const Dataset& dataset) const;

 private:
  Type components_;
  Endpoint input_;
};

/// A result stays in TensorFlow, and is read an element at a time.
class LeavingSequence {
 public:
  /// Adds the nodes that iterate. Their names start with `scope`.
  LeavingSequence(const Type& element, const std::string& scope, std::vector<Node>& added);

  /// `variant` is what the session gave for the sequence.
  DatasetPtr wrap(std::shared_ptr<const Session> session, ForeignTensor variant) const;

 private:
  class Remote;

  Request start_;
  Request next_;
  Request finish_;
};

}  // namespace hansa::tensorflow
