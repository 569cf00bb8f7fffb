// Internal. A graph, or one of its functions, as the XLA engine loads it.
#pragma once

#include "hansa/backends/xla/stacked_function.h"
#include "hansa/engine/engine.h"

namespace hansa::xla {

/// Whether the op has a lowering, or leaves nothing to compute.
bool runs_on_device(const OpDef& op);

/// A call of it alone goes to the device if it multiplies matrices or convolves, and else, or if it
/// cannot be lowered, to the native engine.
class Graph : public Callable, public Traceable {
 public:
  Graph(const std::shared_ptr<Session>& session, const engine::Program& program, bool optimize,
        bool is_function);

  /// Without what only the messages of its assertions need.
  const engine::Program& program() const override { return program_; }
  /// Those that keep it on the host, its functions' too.
  const std::set<std::string>& host_ops() const { return host_ops_; }
  bool is_heavy() const { return is_heavy_; }
  /// Whether a user would expect it on the device: it is more than work on datasets, strings,
  /// tables or privacy noise.
  bool is_missed() const { return !host_ops_.empty() && (is_heavy_ || lacks_lowering_); }
  const StackedFunction& on_device() const { return on_device_; }

  void call(std::span<Tensor> arguments, std::vector<Tensor>& results,
            Invocation& invocation) const override;

 private:
  void survey(const engine::Instruction& instruction);

  engine::Program program_;
  CallablePtr native_;
  StackedFunction on_device_;
  std::set<std::string> host_ops_;
  bool is_heavy_ = false;
  bool lacks_lowering_ = false;
  /// Whether it has variables or seeded draws, which a function shares with its caller.
  bool has_state_ = false;
  bool goes_alone_ = false;
};

/// Throws as `Engine::load` does.
std::shared_ptr<const Graph> load_graph(const std::shared_ptr<Session>& session,
                                        const Subgraph& subgraph, const NativeOptions& native = {});

/// Tells the user of the ops that keep any of these on the host.
void announce_host_ops(Session& session, std::span<const std::shared_ptr<const Graph>> graphs);

}  // namespace hansa::xla
