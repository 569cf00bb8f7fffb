// Makes a local computation an ordinary function on values, with no runtime around it.
#pragma once

#include <optional>
#include <string_view>

#include "hansa/engine/devices.h"
#include "hansa/engine/engine.h"
#include "hansa/engine/engine_options.h"
#include "hansa/types/value.h"

namespace hansa {

/// A value, and where its tensors are.
struct DeviceValue {
  Value value;
  Device device;
};

/// Cheap to copy, and threads may call it at once. Each call starts with fresh variables, and an op
/// with no seed of its own draws other random numbers.
class EmbeddedComputation {
 public:
  /// Throws a `TypeError` if the argument is missing, unwanted or of the wrong type, and an
  /// `ExecutionError` if the computation fails on it.
  DeviceValue operator()(const Value& argument) const { return call(&argument); }
  DeviceValue operator()() const { return call(nullptr); }

  const Type& type() const { return type_; }
  const Device& device() const { return device_; }

 private:
  friend EmbeddedComputation embed_tensorflow_computation(const Expr&, const std::optional<Type>&,
                                                          std::string_view, const NativeOptions&,
                                                          const XlaOptions&);
  EmbeddedComputation() = default;
  DeviceValue call(const Value* argument) const;

  CallablePtr callable_;
  Type type_;
  Device device_;
};

/// Loads `computation`; nothing runs yet. `device` is as for `find_device`. The native engine has
/// the CPU. XLA has the other devices, XLA computations, and everything if `xla` names a plugin.
/// Throws a `TypeError` unless it is a local computation, of a type equivalent to `type`, whose
/// bindings all name tensors. Throws a `ValueError` for an absent device or a missing op.
EmbeddedComputation embed_tensorflow_computation(const Expr& computation,
                                                 const std::optional<Type>& type = std::nullopt,
                                                 std::string_view device = {},
                                                 const NativeOptions& options = {},
                                                 const XlaOptions& xla = {});

}  // namespace hansa
