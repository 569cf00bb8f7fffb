// What runs local computations.
#pragma once

#include <memory>
#include <set>

#include "hansa/engine/devices.h"
#include "hansa/graph/graph.h"
#include "hansa/graph/kernel.h"
#include "hansa/graph/op.h"
#include "hansa/local/graph_program.h"

namespace hansa {

class MissingOpsError : public ValueError {
 public:
  explicit MissingOpsError(std::set<std::string> ops)
      : ValueError("the native engine lacks these ops: {}", join(ops)), ops_(std::move(ops)) {}

  const std::set<std::string>& ops() const { return ops_; }

 private:
  std::set<std::string> ops_;
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual const std::vector<Device>& devices() const { return native_devices(); }
  /// May throw a `ValueError` that lists what `load` would refuse in any of these.
  virtual void check_ops(std::span<const Subgraph> /*subgraphs*/) const {}

  /// Checks the graph, and throws before anything runs if it is malformed or has ops that this
  /// engine lacks. A call throws an `ExecutionError` that names the node at fault.
  virtual CallablePtr load(const Subgraph& subgraph) const = 0;

  /// The callable takes the leaves of the parameter and gives those of the result, with datasets'
  /// components in declared order. It checks the results against the declared type.
  CallablePtr load_program(const GraphProgram& program) const;

 private:
  /// For an engine that needs the types of the datasets that enter and leave.
  virtual CallablePtr load_graph_of(const GraphProgram& program) const {
    return load(program.subgraph());
  }
};

struct NativeOptions {
  /// Turn it off to run each op as written, with no folding, fusion or memory plan.
  bool optimize = true;
  /// Null for the built-in ops. It must outlive all that the engine loads.
  const OpRegistry* ops = nullptr;
  /// What a step may hold for its gradient before it computes activations twice instead. Zero is
  /// its thread's share of half the memory.
  int64_t activation_bytes = 0;
};

/// Hansa's own engine. It plans a graph once for each set of input shapes.
std::shared_ptr<const Engine> native_engine(const NativeOptions& options = {});

}  // namespace hansa
