#include "hansa/formats/wire/tensors.h"

#include <google/protobuf/io/coded_stream.h>

#include <bit>
#include <cstring>

#include "hansa/formats/wire/federated.pb.h"
#include "hansa/formats/wire/message.h"
#include "hansa/tensor/dispatch.h"
#include "hansa/tensor/uniform.h"

namespace hansa::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "raw content is little-endian");

template <typename T, typename... Us>
constexpr bool kIsAnyOf = (std::is_same_v<T, Us> || ...);
/// The numbers that one element takes in a list.
template <typename T>
constexpr size_t kParts = kIsComplex<T> ? 2 : 1;

// clang-format off
template <typename T>
auto& list_of(TensorProto& tensor) {
  if constexpr (kIsHalf<T>) return *tensor.mutable_half_val();
  else if constexpr (kIsAnyOf<T, float>) return *tensor.mutable_float_val();
  else if constexpr (kIsAnyOf<T, double>) return *tensor.mutable_double_val();
  else if constexpr (kIsAnyOf<T, int64_t>) return *tensor.mutable_int64_val();
  else if constexpr (kIsAnyOf<T, uint32_t>) return *tensor.mutable_uint32_val();
  else if constexpr (kIsAnyOf<T, uint64_t>) return *tensor.mutable_uint64_val();
  else if constexpr (kIsAnyOf<T, bool>) return *tensor.mutable_bool_val();
  else if constexpr (kIsAnyOf<T, std::string>) return *tensor.mutable_string_val();
  else if constexpr (kIsAnyOf<T, std::complex<float>>) return *tensor.mutable_scomplex_val();
  else if constexpr (kIsAnyOf<T, std::complex<double>>) return *tensor.mutable_dcomplex_val();
  else return *tensor.mutable_int_val();
}

template <typename T>
auto& list_of(Array& array) {
  auto* list = [&] {
    if constexpr (kIsAnyOf<T, Float16>) return array.mutable_float16_list();
    else if constexpr (kIsAnyOf<T, BFloat16>) return array.mutable_bfloat16_list();
    else if constexpr (kIsAnyOf<T, float>) return array.mutable_float32_list();
    else if constexpr (kIsAnyOf<T, double>) return array.mutable_float64_list();
    else if constexpr (kIsAnyOf<T, int8_t>) return array.mutable_int8_list();
    else if constexpr (kIsAnyOf<T, int16_t>) return array.mutable_int16_list();
    else if constexpr (kIsAnyOf<T, int32_t>) return array.mutable_int32_list();
    else if constexpr (kIsAnyOf<T, int64_t>) return array.mutable_int64_list();
    else if constexpr (kIsAnyOf<T, uint8_t>) return array.mutable_uint8_list();
    else if constexpr (kIsAnyOf<T, uint16_t>) return array.mutable_uint16_list();
    else if constexpr (kIsAnyOf<T, uint32_t>) return array.mutable_uint32_list();
    else if constexpr (kIsAnyOf<T, uint64_t>) return array.mutable_uint64_list();
    else if constexpr (kIsAnyOf<T, bool>) return array.mutable_bool_list();
    else if constexpr (kIsAnyOf<T, std::string>) return array.mutable_string_list();
    else if constexpr (kIsAnyOf<T, std::complex<float>>) return array.mutable_complex64_list();
    else return array.mutable_complex128_list();
  }();
  return *list->mutable_value();
}
// clang-format on

template <typename T, typename List>
T element_at(const List& list, size_t position) {
  const auto index = static_cast<int>(position * kParts<T>);
  if constexpr (kIsComplex<T>) {
    return {list[index], list[index + 1]};
  } else if constexpr (kIsHalf<T>) {
    return std::bit_cast<T>(static_cast<uint16_t>(list[index]));
  } else {
    if constexpr (std::is_integral_v<T> && sizeof(T) < sizeof(list[index])) {
      if (!std::in_range<T>(list[index])) {
        throw ValueError("{} is out of range for {}", list[index], kDTypeOf<T>);
      }
    }
    return static_cast<T>(list[index]);
  }
}

/// A short list repeats its last value, and an empty one means zeros.
template <typename Proto>
Tensor from_list(Proto& proto, const TensorSpec& spec, bool exact) {
  return dispatch(kValueTypes, spec.dtype, [&]<typename T>() {
    const auto& list = list_of<T>(proto);
    const size_t count = list.size() / kParts<T>;
    if (list.size() % kParts<T> != 0 ||
        (exact && std::cmp_not_equal(count, spec.shape.elements()))) {
      throw ValueError("a tensor of type {} cannot be made of {} listed values", spec, list.size());
    }
    Tensor tensor(spec.dtype, spec.shape);
    const std::span<T> values = tensor.mutable_values<T>();
    const size_t listed = std::min(count, values.size());
    for (size_t index = 0; index < listed; ++index) values[index] = element_at<T>(list, index);
    std::ranges::fill(values.subspan(listed), listed > 0 ? T(values[listed - 1]) : T());
    return tensor;
  });
}

template <typename Proto>
void to_list(const Tensor& tensor, size_t count, Proto& out) {
  check_message_size(count);
  dispatch(kValueTypes, tensor.dtype(), [&]<typename T>() {
    auto& list = list_of<T>(out);
    for (const T& value : tensor.values<T>().first(count)) {
      if constexpr (kIsComplex<T>) {
        list.Add(value.real());
        list.Add(value.imag());
      } else if constexpr (kIsHalf<T>) {
        list.Add(value.bits);
      } else {
        list.Add(T(value));
      }
    }
  });
}

[[noreturn]] void fail_on_content(const TensorSpec& spec, const std::string& content) {
  throw ValueError("a tensor of type {} cannot be made of {} bytes", spec, content.size());
}

/// The length of each string, and then their bytes.
Tensor strings_from_content(const std::string& content, const TensorSpec& spec) {
  if (spec.shape.elements() > std::ssize(content)) fail_on_content(spec, content);
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(content.data()),
                                               static_cast<int>(content.size()));
  std::vector<int> lengths(spec.shape.elements());
  for (int& length : lengths) {
    if (!input.ReadVarintSizeAsInt(&length)) fail_on_content(spec, content);
  }
  Tensor tensor(spec.dtype, spec.shape);
  std::string* next = tensor.mutable_data<std::string>();
  for (const int length : lengths) {
    if (length > input.BytesUntilLimit() || !input.ReadString(next++, length)) {
      fail_on_content(spec, content);
    }
  }
  if (!input.ExpectAtEnd()) fail_on_content(spec, content);
  return tensor;
}

Tensor from_content(const std::string& content, const TensorSpec& spec) {
  if (spec.dtype == DType::kString) return strings_from_content(content, spec);
  if (content.size() != spec.shape.elements() * size_of(spec.dtype)) fail_on_content(spec, content);
  Tensor tensor(spec.dtype, spec.shape);
  if (spec.dtype == DType::kBool) {
    std::ranges::transform(content, tensor.mutable_data<bool>(), [](char c) { return c != 0; });
  } else {
    std::ranges::copy(content, static_cast<char*>(tensor.mutable_raw()));
  }
  return tensor;
}

std::string to_content(const Tensor& tensor) {
  check_message_size(tensor.bytes());
  const char* bytes = static_cast<const char*>(tensor.raw());
  return {bytes, bytes + tensor.bytes()};
}

bool has_values(DType dtype) { return is_plain(dtype) || dtype == DType::kString; }

TensorSpec checked_spec(DataType dtype, const Shape& shape) {
  TensorSpec spec{static_cast<DType>(dtype), shape};
  if (!has_values(spec.dtype)) {
    throw TypeError("expected a tensor of numbers, booleans or strings, got {}", spec.dtype);
  }
  if (!shape.is_static()) throw ValueError("a tensor needs a fully known shape, got {}", shape);
  check_tensor_size(spec.dtype, shape);
  return spec;
}

bool has_unknown_fields(const Message& message) {
  return !message.GetReflection()->GetUnknownFields(message).empty();
}

}  // namespace

void PaddingBudget::spend(TensorProto& tensor) {
  const TensorSpec spec = checked_spec(tensor.dtype(), read_shape(tensor.tensor_shape()));
  if (!tensor.tensor_content().empty()) return;
  dispatch(kValueTypes, spec.dtype, [&]<typename T>() {
    const auto& list = list_of<T>(tensor);
    auto each = static_cast<int64_t>(sizeof(T));
    if constexpr (std::is_same_v<T, std::string>) each += list.empty() ? 0 : list.rbegin()->size();
    const auto listed = static_cast<int64_t>(list.size() / kParts<T>);
    left_ -= std::max<int64_t>(spec.shape.elements() - listed, 0) * each;
  });
  if (left_ >= 0) return;
  throw LimitError("with one of type {}, the constants would grow past the limit of {} bytes", spec,
                   whole_);
}

bool is_representable(const ShapeProto& shape) {
  return !has_unknown_fields(shape) &&
         std::ranges::all_of(shape.dim(), [](const auto& dim) { return dim.name().empty(); });
}

bool is_representable(const TensorProto& tensor) {
  return has_values(static_cast<DType>(tensor.dtype())) && tensor.version_number() == 0 &&
         !has_unknown_fields(tensor) && is_representable(tensor.tensor_shape());
}

Shape read_shape(const ShapeProto& shape) {
  if (shape.unknown_rank()) return Shape::unknown_rank();
  std::vector<int64_t> dims;
  for (const ShapeProto::Dim& dim : shape.dim()) dims.push_back(dim.size());
  return Shape(dims);
}

void write_shape(const Shape& shape, ShapeProto& out) {
  out.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape.dims()) out.add_dim()->set_size(size);
}

Tensor read_tensor(TensorProto& tensor, PaddingBudget& budget) {
  budget.spend(tensor);
  const TensorSpec spec{static_cast<DType>(tensor.dtype()), read_shape(tensor.tensor_shape())};
  return tensor.tensor_content().empty() ? from_list(tensor, spec, false)
                                         : from_content(tensor.tensor_content(), spec);
}

void write_tensor(const Tensor& tensor, TensorProto& out) {
  out.set_dtype(static_cast<DataType>(tensor.dtype()));
  checked_spec(out.dtype(), tensor.shape());
  write_shape(tensor.shape(), *out.mutable_tensor_shape());
  if (tensor.dtype() == DType::kString) {
    to_list(tensor, tensor.size(), out);
  } else if (hansa::internal::is_uniform(tensor)) {
    to_list(tensor, 1, out);
  } else {
    out.set_tensor_content(to_content(tensor));
  }
}

Tensor read_array(Array& array) {
  const auto& dims = array.shape().dim();
  const TensorSpec spec = checked_spec(
      array.dtype(), array.shape().unknown_rank() ? Shape::unknown_rank()
                                                  : Shape(std::span(dims.data(), dims.size())));
  return array.has_content() ? from_content(array.content(), spec) : from_list(array, spec, true);
}

void write_array(const Tensor& tensor, bool as_list, Array& out) {
  out.set_dtype(static_cast<DataType>(tensor.dtype()));
  checked_spec(out.dtype(), tensor.shape());
  const std::span<const int64_t> dims = tensor.shape().dims();
  out.mutable_shape()->mutable_dim()->Add(dims.begin(), dims.end());
  if (as_list || tensor.dtype() == DType::kString) {
    to_list(tensor, tensor.size(), out);
  } else {
    out.set_content(to_content(tensor));
  }
}

}  // namespace hansa::wire
