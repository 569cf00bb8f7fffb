// Dense row-major arrays.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "hansa/tensor/buffer.h"
#include "hansa/tensor/dtype.h"
#include "hansa/tensor/shape.h"

namespace hansa {

/// A dtype and a shape that may be partly known.
struct TensorSpec {
  DType dtype = DType::kInvalid;
  Shape shape;

  bool operator==(const TensorSpec&) const = default;
};

/// "float32[?,784]", or "float32" for a scalar.
std::string to_string(const TensorSpec& spec);
template <>
inline constexpr bool kPrintable<TensorSpec> = true;

/// Throws a `LimitError` if a tensor like this would be too large. Call it before reading one.
void check_tensor_size(DType dtype, const Shape& shape);

/// Copies share their elements, so write only to a tensor that you just made or that `is_unique`.
class Tensor {
 public:
  /// No tensor at all: its dtype is `kInvalid`.
  Tensor() = default;
  /// Numbers start with any value, and strings empty. The shape must be static.
  Tensor(DType dtype, const Shape& shape);

  static Tensor zeros(DType dtype, const Shape& shape);
  /// A numeric or boolean tensor with `value`, converted, in every element.
  static Tensor full(DType dtype, const Shape& shape, double value);

  template <Element T>
  static Tensor scalar(T value) {
    Tensor tensor(kDTypeOf<T>, {});
    *tensor.mutable_data<T>() = std::move(value);
    return tensor;
  }
  template <Element T>
  static Tensor of(const Shape& shape, const std::vector<T>& values) {
    Tensor tensor(kDTypeOf<T>, shape);
    tensor.check_size(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
    return tensor;
  }
  template <Element T>
  static Tensor vector(const std::vector<T>& values) {
    return of<T>({static_cast<int64_t>(values.size())}, values);
  }

  /// Internal. A tensor over memory that it does not own, which must outlive every copy.
  static Tensor borrow(DType dtype, const Shape& shape, void* data);

  /// A tensor of numbers or booleans over `data`, which `owner` keeps alive and unchanged. Hansa
  /// never writes to it. `data` is null if the owner's memory is a device's.
  static Tensor over(DType dtype, const Shape& shape, const void* data,
                     std::shared_ptr<const BufferOwner> owner);

  bool is_valid() const { return dtype_ != DType::kInvalid; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  TensorSpec spec() const { return {dtype_, shape_}; }
  int rank() const { return shape_.rank(); }
  /// The number of elements.
  size_t size() const { return static_cast<size_t>(shape_.elements()); }
  size_t bytes() const { return size() * size_of(dtype_); }
  /// Whether no other tensor shares these elements.
  bool is_unique() const { return buffer_.is_unique(); }

  /// Null unless it, or the tensor that it is a view of, came from `over`.
  const BufferOwner* owner() const { return buffer_.owner(); }
  bool is_host() const { return owner() == nullptr || owner()->is_host(); }

  /// Reading a tensor that is on a device copies it to the host, once.
  const void* raw() const { return data_ != nullptr ? data_ : fetched(); }
  void* mutable_raw() { return data_; }

  /// The typed accessors throw a `TypeError` unless `T` is the tensor's element type.
  template <Element T>
  const T* data() const {
    check_element(kDTypeOf<T>);
    return static_cast<const T*>(raw());
  }
  template <Element T>
  T* mutable_data() {
    check_element(kDTypeOf<T>);
    return static_cast<T*>(data_);
  }
  template <Element T>
  std::span<const T> values() const {
    return {data<T>(), size()};
  }
  template <Element T>
  std::span<T> mutable_values() {
    return {mutable_data<T>(), size()};
  }
  template <Element T>
  std::vector<T> to_vector() const {
    // Braces would make two booleans of the pointers.
    return std::vector<T>(data<T>(), data<T>() + size());
  }
  /// The only element.
  template <Element T>
  const T& item() const {
    check_size(1);
    return *data<T>();
  }
  /// The elements of an integer tensor of any width.
  std::vector<int64_t> to_integers() const;

  /// The same elements under another shape of the same size.
  Tensor reshaped(const Shape& shape) const&;
  Tensor reshaped(const Shape& shape) &&;
  /// A view of `count` slices of the first dimension.
  Tensor rows(int64_t begin, int64_t count) const;
  /// A view of one slice of the first dimension, without that dimension.
  Tensor row(int64_t index) const;
  /// A tensor with its own copy of the elements.
  Tensor clone() const;
  /// Lets go of the elements, leaving no tensor.
  void reset() {
    buffer_ = {};
    data_ = nullptr;
    dtype_ = DType::kInvalid;
  }

 private:
  void check_element(DType wanted) const {
    if (wanted != dtype_) check_handle(wanted);
  }
  const void* fetched() const;
  void check_handle(DType wanted) const;
  void check_size(size_t count) const;

  DType dtype_ = DType::kInvalid;
  void* data_ = nullptr;
  internal::Buffer buffer_;
  Shape shape_;
};

/// Copies `count` elements between two tensors of one dtype. The ranges must be in bounds.
void copy_elements(const Tensor& from, size_t from_offset, Tensor& to, size_t to_offset,
                   size_t count);

/// Whether the dtypes, the shapes and every bit of the elements are the same.
bool identical(const Tensor& a, const Tensor& b);

/// The elements as nested lists, such as "[[1,2],[3,4]]", with "..." after the first `most`.
std::string to_string(const Tensor& tensor, size_t most = 32);
template <>
inline constexpr bool kPrintable<Tensor> = true;

}  // namespace hansa
