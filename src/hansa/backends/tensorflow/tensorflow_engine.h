// An engine that runs graphs on the user's own TensorFlow, which it loads at run time.
#pragma once

#include "hansa/engine/devices.h"
#include "hansa/engine/engine.h"
#include "hansa/engine/engine_options.h"

namespace hansa {

namespace tensorflow {
struct Api;
}  // namespace tensorflow

/// As on the native engine, each call starts with fresh state. docs/engines.md has the differences.
class TensorFlowEngine : public Engine {
 public:
  /// `device` is as for `find_device`. Throws a `FileError` if TensorFlow cannot be loaded, and a
  /// `ValueError` if it has no such device.
  explicit TensorFlowEngine(const TensorFlowOptions& options = {}, std::string_view device = {});

  const std::vector<Device>& devices() const override { return devices_; }

  /// Throws a `ValueError` that lists every op of these graphs that TensorFlow lacks, or else every
  /// one that the options do not let through. Loading checks the same.
  void check_ops(std::span<const Subgraph> subgraphs) const override;

  /// Datasets cross the boundary only through `load_program`, which knows their types.
  CallablePtr load(const Subgraph& subgraph) const override;

 private:
  CallablePtr load_graph_of(const GraphProgram& program) const override;
  CallablePtr load(const Subgraph& subgraph, const std::vector<Type>& parameters,
                   const std::vector<Type>& results) const;

  const tensorflow::Api& api_;
  bool allow_io_;
  std::vector<Device> devices_;
  Device device_;
};

}  // namespace hansa
