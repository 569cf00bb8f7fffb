// What computations take and return.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "hansa/tensor/dataset.h"
#include "hansa/tensor/tensor.h"
#include "hansa/types/type.h"

namespace hansa {

/// An immutable value, cheap to copy. A value of type `T@SERVER` or `T@CLIENTS` is the member
/// itself; only `{T}@CLIENTS` has a kind of its own. An accessor of one kind throws a `TypeError`
/// on any other.
class Value {
 public:
  enum class Kind { kTensor, kSequence, kStruct, kClients };
  /// Gives the value of the client at a position in the cohort. It is called from worker threads,
  /// when that client's turn comes, and the result is dropped when the client is done.
  using ClientLoader = std::function<Value(size_t position)>;

  /// The empty struct.
  Value();
  Value(Tensor tensor) : data_(std::move(tensor)) {}
  /// A scalar.
  template <Element T>
  Value(T scalar) : Value(Tensor::scalar(std::move(scalar))) {}
  Value(const char* text) : Value(std::string(text)) {}

  /// An empty name means none.
  static Value structure(std::vector<std::pair<std::string, Value>> fields);
  static Value tuple(std::vector<Value> elements);

  /// A lazy sequence. The dataset yields the leaves of `element`, in order.
  static Value sequence(DatasetPtr dataset, Type element);
  /// A sequence held in memory.
  static Value sequence(const std::vector<Value>& elements, const Type& element);

  /// One value per client. The ids default to "0", "1" and so on.
  static Value clients(std::vector<Value> members, std::vector<std::string> ids = {});
  /// One value per id, loaded only when needed. A client keeps its id from call to call: the id
  /// keys its random numbers and names it in errors. `costs`, if given, say roughly how much work
  /// each client is, so that the longest can start first; no result depends on them.
  static Value clients(std::vector<std::string> ids, ClientLoader load,
                       std::vector<double> costs = {});

  Kind kind() const { return static_cast<Kind>(data_.index()); }

  const Tensor& tensor() const;
  /// The only element of a tensor.
  template <Element T>
  T item() const {
    return tensor().item<T>();
  }

  const DatasetPtr& dataset() const;
  const Type& element_type() const;
  /// Reads a sequence to its end.
  std::vector<Value> elements() const;

  /// The number of a struct's fields, or of clients.
  size_t size() const;
  const std::string& name(size_t index) const;
  const Value& operator[](size_t index) const;
  const Value& operator[](std::string_view name) const;

  const std::vector<std::string>& client_ids() const;
  /// Empty, or one for each client.
  const std::vector<double>& client_costs() const;
  Value client(size_t position) const;

 private:
  struct Sequence {
    DatasetPtr dataset;
    Type element;
  };
  struct Struct;
  struct Clients;
  using Data =
      std::variant<Tensor, Sequence, std::shared_ptr<const Struct>, std::shared_ptr<const Clients>>;

  template <Kind kKind>
  const auto& as() const;

  Data data_;
};

/// Appends the tensors of a value of a local type to `leaves`; a sequence is one variant tensor.
/// Throws a `TypeError`, with the path to the fault, if the value does not have that type.
void flatten(const Value& value, const Type& type, std::vector<Tensor>& leaves);
std::vector<Tensor> flatten(const Value& value, const Type& type);

/// The inverse of `flatten`.
Value unflatten(std::span<const Tensor> leaves, const Type& type);

/// Throws a `TypeError` unless `value` is a struct with the size and the names of `type`.
void check_struct_layout(const Value& value, const Type& type);

/// The exact type of a value that holds no clients.
Type type_of(const Value& value);

/// Such as `<a=1,b=[2,3]>`, with clients in braces. It reads sequences and loads clients.
std::string to_string(const Value& value);
template <>
inline constexpr bool kPrintable<Value> = true;

}  // namespace hansa
