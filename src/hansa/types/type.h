// The types of the federated language. They are immutable, cheap to copy and checked when made.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hansa/tensor/tensor.h"

namespace hansa {

enum class Placement { kServer, kClients };

/// "SERVER" or "CLIENTS".
std::string to_string(Placement placement);
template <>
inline constexpr bool kPrintable<Placement> = true;

struct Field;

/// A front end's note on a struct type, such as the Python class that holds its values. Hansa only
/// carries it along: it counts in no comparison, and is in no file. Zero means none.
enum class StructTag : uint32_t {};

/// An accessor of one kind of type throws a `TypeError` on any other kind.
class Type {
 public:
  enum class Kind { kTensor, kStruct, kSequence, kFunction, kFederated, kPlacement, kAbstract };

  /// The empty struct, `<>`.
  Type();
  /// A scalar.
  Type(DType dtype);
  Type(const TensorSpec& spec);

  static Type tensor(DType dtype, const Shape& shape = {});
  /// Names are optional, and must differ.
  static Type structure(std::vector<Field> fields, StructTag tag = {});
  static Type tuple(const std::vector<Type>& elements);
  /// The element may hold tensors, structs and sequences.
  static Type sequence(Type element);
  static Type function(std::optional<Type> parameter, Type result);
  /// The member may hold tensors, structs and sequences.
  static Type federated(Type member, Placement placement, bool all_equal);
  /// The type of the literals SERVER and CLIENTS.
  static Type placement_type();
  /// A type variable.
  static Type abstract(std::string label);

  Kind kind() const;
  bool is_tensor() const { return kind() == Kind::kTensor; }
  bool is_struct() const { return kind() == Kind::kStruct; }
  bool is_sequence() const { return kind() == Kind::kSequence; }
  bool is_function() const { return kind() == Kind::kFunction; }
  bool is_federated() const { return kind() == Kind::kFederated; }
  bool is_at(Placement where) const { return is_federated() && placement() == where; }
  /// Whether this type, or any part of it, is of that kind.
  bool contains(Kind kind) const;
  /// Whether it is made of tensors, structs and sequences only, as a graph's values are.
  bool is_local() const;
  /// Whether it is made of tensors and structs only.
  bool is_tensors() const { return is_local() && !contains(Kind::kSequence); }

  const TensorSpec& spec() const;
  DType dtype() const { return spec().dtype; }
  const Shape& shape() const { return spec().shape; }

  const std::vector<Field>& fields() const;
  size_t size() const;
  StructTag tag() const;
  /// These throw a `TypeError` if there is no such field.
  const Type& operator[](size_t index) const;
  const Type& operator[](std::string_view name) const;
  size_t index_of(std::string_view name) const;

  const Type& element() const;

  const std::optional<Type>& parameter() const;
  const Type& result() const;

  const Type& member() const;
  Placement placement() const;
  bool all_equal() const;

  const std::string& label() const;

  /// The tensors and sequences in this type, looking through structs and placements.
  size_t leaf_count() const;
  std::vector<Type> leaves() const;

  /// Whether a value of type `source` may be used where this type is expected. An unnamed field
  /// may fill a named one, a known dimension an unknown one, and an all-equal value a varying one.
  bool is_assignable_from(const Type& source) const;
  /// Throws a `TypeError` that gives the path to the first difference, and both types.
  void check_assignable_from(const Type& source) const;
  /// Whether each is assignable from the other.
  bool is_equivalent_to(const Type& other) const;

  friend bool operator==(const Type& a, const Type& b);

 private:
  struct Data;
  explicit Type(Data data);
  const Data& as(Kind kind) const;

  std::shared_ptr<const Data> data_;
};

/// One element of a struct type. An empty name means none.
struct Field {
  std::string name;
  Type type;

  bool operator==(const Field&) const = default;
};

/// `T@SERVER`
Type at_server(Type member);
/// `{T}@CLIENTS`, or `T@CLIENTS` if all equal.
Type at_clients(Type member, bool all_equal = false);

/// Whether it is `{T}@CLIENTS`, the only type whose values differ from client to client.
bool is_per_client(const Type& type);

/// TFF's compact form, such as `({float32}@CLIENTS -> float32@SERVER)`.
std::string to_string(const Type& type);
template <>
inline constexpr bool kPrintable<Type> = true;

/// TFF's formatted form, with a line for each field of a struct.
std::string to_formatted_string(const Type& type);

/// One step of a path into a struct, for messages: ".name", or "[index]" if there is no name.
std::string path_step(std::string_view name, size_t index);

}  // namespace hansa
