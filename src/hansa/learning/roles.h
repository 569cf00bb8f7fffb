// Which of a model's tensors are averaged, which stay with each client, and which never change.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "hansa/learning/model.h"

namespace hansa::learning {

enum class Role {
  /// Trainable tensors go through the aggregator and the server's optimizer. Any other that a
  /// training step changes, such as batch norm's statistics, becomes the clients' mean, weighted as
  /// the updates are. That mean is secure, robust or clipped if the aggregator is.
  kAveraged,
  /// Each client trains and keeps a copy, which starts as the server's and is never sent.
  kLocal,
  /// No optimizer sees it, and the server's copy never changes.
  kFrozen,
};

/// Asked once for each tensor. If empty, all are averaged. A tensor that nothing changes is frozen
/// instead, and so is an integer of a layer whose floating-point statistics are all frozen or
/// local.
using RoleRule = std::function<Role(const std::string& name, bool trainable)>;

/// The model's `weight_names` that a pattern stands for, in their order. A pattern is a tensor's
/// name, a layer's, or has the shell's wildcards. A name from PyTorch matches without its layout
/// too.
std::vector<std::string> weights_matching(const Model& model, const std::string& pattern);

/// Some tensors of a struct.
class Subset {
 public:
  /// `chosen` has a flag for each tensor of `whole`.
  Subset(const Type& whole, std::vector<bool> chosen);
  /// All of them.
  explicit Subset(const Type& whole);

  bool empty() const { return type_.leaf_count() == 0; }
  /// Whether the whole's tensor of that number is chosen.
  bool has(size_t index) const { return chosen_.at(index); }
  /// The whole's type if every tensor is chosen, and otherwise a flat tuple.
  const Type& type() const { return type_; }
  Symbols of(const Symbols& whole) const;
  /// `whole` with `part` in place of the chosen tensors.
  Symbols replace(const Symbols& whole, const Symbols& part) const;

 private:
  bool is_whole() const;

  std::vector<bool> chosen_;
  Type type_;
};

struct WeightRoles {
  /// Of the trainable weights: those that a client's optimizer changes, and those that it sends.
  Subset trained;
  Subset sent;
  /// Of the other weights: those that a training step changes, and that are averaged.
  Subset statistics;
  /// Of all weights.
  Subset local;
};

/// Throws a `ValueError` if no trainable tensor is averaged, since there is then nothing to train.
WeightRoles assign_roles(const Model& model, const RoleRule& rule = {});

}  // namespace hansa::learning
