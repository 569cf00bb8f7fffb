#include "hansa/tensor/tensor.h"

#include <cstring>

#include "hansa/base/limits.h"
#include "hansa/tensor/convert.h"
#include "hansa/tensor/dispatch.h"

namespace hansa {

std::string to_string(const TensorSpec& spec) {
  return to_string(spec.dtype) + (spec.shape.is_scalar() ? "" : to_string(spec.shape));
}

void check_tensor_size(DType dtype, const Shape& shape) {
  if (shape.elements() > limits::kTensorBytes / static_cast<int64_t>(size_of(dtype))) {
    throw LimitError("a tensor of type {} is larger than the limit of {} GiB",
                     TensorSpec{dtype, shape}, limits::kTensorBytes >> 30);
  }
}

Tensor::Tensor(DType dtype, const Shape& shape) : dtype_(dtype), shape_(shape) {
  if (!shape.is_static()) throw ValueError("a tensor needs a fully known shape, got {}", shape);
  check_tensor_size(dtype, shape);
  buffer_ = internal::Buffer(dtype, size());
  data_ = buffer_.data();
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (is_plain(dtype)) std::memset(tensor.data_, 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::full(DType dtype, const Shape& shape, double value) {
  Tensor tensor(dtype, shape);
  dispatch(kPlainTypes, dtype, [&]<typename T>() {
    std::fill_n(tensor.mutable_data<T>(), tensor.size(), convert<T>(value));
  });
  return tensor;
}

Tensor Tensor::borrow(DType dtype, const Shape& shape, void* data) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.data_ = data;
  return tensor;
}

Tensor Tensor::over(DType dtype, const Shape& shape, const void* data,
                    std::shared_ptr<const BufferOwner> owner) {
  if (!is_plain(dtype))
    throw TypeError("only numbers and booleans can have an owner, not {}", dtype);
  if (!owner) throw ValueError("a tensor over other memory needs an owner, got a null pointer");
  check_tensor_size(dtype, shape);
  Tensor tensor = borrow(dtype, shape, const_cast<void*>(data));
  tensor.buffer_ = internal::Buffer(std::move(owner));
  return tensor;
}

std::vector<int64_t> Tensor::to_integers() const {
  if (!is_integer(dtype_)) throw TypeError("expected integers, got {}", spec());
  return dispatch(kIntegerTypes, dtype_, [&]<typename T>() {
    return std::vector<int64_t>(data<T>(), data<T>() + size());
  });
}

Tensor Tensor::reshaped(const Shape& shape) const& { return Tensor(*this).reshaped(shape); }

Tensor Tensor::reshaped(const Shape& shape) && {
  if (shape.elements() != shape_.elements()) {
    throw ValueError("cannot give a tensor of shape {} the shape {}", shape_, shape);
  }
  shape_ = shape;
  return std::move(*this);
}

Tensor Tensor::rows(int64_t begin, int64_t count) const {
  if (rank() == 0 || begin < 0 || count < 0 || count > shape_[0] - begin) {
    throw ValueError("a tensor of shape {} has no {} rows from row {}", shape_, count, begin);
  }
  Tensor view = *this;
  view.shape_ = shape_.with_dim(0, count);
  view.data_ = const_cast<void*>(raw());
  if (begin > 0) view.data_ = static_cast<std::byte*>(view.data_) + bytes() / shape_[0] * begin;
  return view;
}

Tensor Tensor::row(int64_t index) const {
  Tensor view = rows(index, 1);
  view.shape_ = shape_.slice(1);
  return view;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  copy_elements(*this, 0, copy, 0, size());
  return copy;
}

const void* Tensor::fetched() const { return owner() == nullptr ? nullptr : owner()->fetch(); }

void Tensor::check_handle(DType wanted) const {
  if (wanted == DType::kVariant && dtype_ == DType::kResource) return;
  throw TypeError("expected a tensor of {}, got {}", wanted, spec());
}

void Tensor::check_size(size_t count) const {
  if (count != size()) {
    throw ValueError("a tensor of shape {} has {} elements, not {}", shape_, size(), count);
  }
}

void copy_elements(const Tensor& from, size_t from_offset, Tensor& to, size_t to_offset,
                   size_t count) {
  HANSA_CHECK(from.dtype() == to.dtype());
  HANSA_CHECK(from_offset + count <= from.size() && to_offset + count <= to.size());
  if (count == 0) return;
  if (is_plain(from.dtype())) {
    const size_t width = size_of(from.dtype());
    std::memmove(static_cast<std::byte*>(to.mutable_raw()) + to_offset * width,
                 static_cast<const std::byte*>(from.raw()) + from_offset * width, count * width);
  } else if (from.dtype() == DType::kString) {
    std::copy_n(from.data<std::string>() + from_offset, count,
                to.mutable_data<std::string>() + to_offset);
  } else {
    std::copy_n(from.data<Handle>() + from_offset, count, to.mutable_data<Handle>() + to_offset);
  }
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) return false;
  if (!a.is_valid()) return true;
  if (a.shape() != b.shape()) return false;
  if (is_plain(a.dtype()))
    return a.size() == 0 || a.raw() == b.raw() || std::memcmp(a.raw(), b.raw(), a.bytes()) == 0;
  if (a.dtype() == DType::kString) {
    return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  }
  return std::ranges::equal(a.values<Handle>(), b.values<Handle>());
}

namespace {

std::string element_text(const Tensor& tensor, size_t index) {
  if (tensor.dtype() == DType::kString) {
    return fmt::format("{:?}", tensor.data<std::string>()[index]);
  }
  if (!is_plain(tensor.dtype())) return fmt::format("<{}>", tensor.dtype());
  return dispatch(kPlainTypes, tensor.dtype(), [&]<typename T>() {
    const Arithmetic<T> value = tensor.data<T>()[index];
    if constexpr (kIsComplex<T>) {
      return fmt::format("({}{:+}j)", value.real(), value.imag());
    } else {
      return fmt::format("{}", value);
    }
  });
}

void print_elements(const Tensor& tensor, int axis, size_t& next, size_t& budget,
                    std::string& text) {
  if (axis == tensor.rank()) {
    text += element_text(tensor, next++);
  } else {
    text += '[';
    for (int64_t index = 0; index < tensor.shape()[axis]; ++index) {
      if (index > 0) text += ',';
      if (budget == 0) {
        text += "...";
        break;
      }
      print_elements(tensor, axis + 1, next, budget, text);
    }
    text += ']';
  }
  const bool innermost = axis == tensor.rank() || tensor.shape()[axis] == 0;
  if (innermost && budget > 0) --budget;
}

}  // namespace

std::string to_string(const Tensor& tensor, size_t most) {
  if (!tensor.is_valid()) return "<no tensor>";
  std::string text;
  size_t next = 0;
  print_elements(tensor, 0, next, most, text);
  return text;
}

}  // namespace hansa
