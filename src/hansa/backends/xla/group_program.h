// Internal. A function, traced and compiled for one form of arguments and one size of group.
#pragma once

#include "hansa/backends/xla/feed.h"

namespace hansa::xla {

/// What one client computes.
struct Function {
  std::function<Traceds(Tracer&, const Traceds& arguments, const Key& key)> trace;
  /// How each of the first results is summed over the clients.
  std::vector<Reduction> totals;
};

/// What each feed packed, after the clients' keys and which places hold a client.
using Packing = std::vector<std::vector<Packed>>;

class GroupProgram {
 public:
  /// Traces the function. Throws `Unlowerable` or `ValuesWanted`.
  GroupProgram(const Function& function, const Feeds& feeds, const Packing& packing, int64_t size);

  /// Roughly, the device's memory that a client takes.
  int64_t client_bytes() const { return client_bytes_; }

  /// Adds the group's clients to `results` and `totals`, or gives false if one fails a check. It
  /// compiles on first use, unless there is nothing to compute. For one thread at a time.
  bool run(Session& session, const Group& group, const Packing& packing,
           std::span<const Column> arguments, std::vector<Column>& results,
           std::vector<Tensor>& totals);

 private:
  /// Where a result comes from: one of the first three is set.
  struct Source {
    std::optional<size_t> argument;
    Tensor constant;
    std::optional<size_t> output;
    /// The output with its sizes, if it is padded.
    std::optional<size_t> sizes;
  };

  size_t add_output(const Val& value, Vals& outputs);
  Source source_of(Tracer& tracer, const Traced& result, const Traceds& arguments, Vals& outputs);
  Tensor member(const std::vector<Tensor>& outputs, size_t index, int64_t place) const;
  std::vector<Tensor> send(Session& session, const Packing& packing,
                           const std::vector<Tensor>& totals);

  /// Of the outputs.
  std::vector<TensorSpec> specs_;
  std::vector<bool> stacked_;
  std::vector<Source> sources_;
  /// The output that tells whether all clients passed their checks.
  std::optional<size_t> sound_;
  /// Its last parameters: the large constants, and then the totals so far or these neutral ones.
  std::vector<Tensor> constants_;
  std::vector<Tensor> starts_;
  size_t total_count_;
  int64_t client_bytes_ = 0;
  std::string text_;
  std::shared_ptr<const Executable> executable_;
  /// Of `constants_`, which programs share.
  std::vector<std::shared_ptr<const Session::Mirror>> mirrors_;
};

}  // namespace hansa::xla
