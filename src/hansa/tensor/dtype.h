// Element types, numbered as TensorFlow numbers them.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "hansa/base/error.h"
#include "hansa/tensor/half.h"

namespace hansa {

/// A graph's attributes may carry other numbers too; no tensor has those.
enum class DType : int32_t {
  kInvalid = 0,
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kUInt8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kString = 7,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kBFloat16 = 14,
  kUInt16 = 17,
  kComplex128 = 18,
  kFloat16 = 19,
  kResource = 20,
  kVariant = 21,
  kUInt32 = 22,
  kUInt64 = 23,
};

/// What the elements of variant and resource tensors point to: a dataset or a variable, say.
class Opaque {
 public:
  virtual ~Opaque() = default;
};
using Handle = std::shared_ptr<Opaque>;

/// The name that TFF prints, such as "float32" or "str".
std::string to_string(DType dtype);
template <>
inline constexpr bool kPrintable<DType> = true;

/// The inverse of `to_string`. It also knows "string".
std::optional<DType> parse_dtype(std::string_view name);

/// Whether a tensor can have this dtype.
bool is_supported(DType dtype);
bool is_floating(DType dtype);
bool is_integer(DType dtype);
bool is_complex(DType dtype);
/// Integer or floating.
bool is_real(DType dtype);
/// Integer, floating or complex.
bool is_numeric(DType dtype);
/// Whether elements are plain bytes, as numbers and booleans are.
bool is_plain(DType dtype);
/// Bytes per element. Throws a `TypeError` if the dtype is not supported.
size_t size_of(DType dtype);

template <typename T>
inline constexpr DType kDTypeOf = DType::kInvalid;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <> inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <> inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <> inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::kInt16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::kUInt8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::kUInt16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::kUInt32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::kUInt64;
template <> inline constexpr DType kDTypeOf<std::complex<float>> = DType::kComplex64;
template <> inline constexpr DType kDTypeOf<std::complex<double>> = DType::kComplex128;
template <> inline constexpr DType kDTypeOf<bool> = DType::kBool;
template <> inline constexpr DType kDTypeOf<std::string> = DType::kString;
template <> inline constexpr DType kDTypeOf<Handle> = DType::kVariant;
// clang-format on

template <typename T>
concept Element = kDTypeOf<T>
!= DType::kInvalid;

}  // namespace hansa
