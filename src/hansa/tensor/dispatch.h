// From a run-time dtype to a C++ element type.
#pragma once

#include <complex>
#include <string>
#include <type_traits>

#include "hansa/tensor/dtype.h"

namespace hansa {

template <typename... Ts>
struct TypeSet {
  template <typename... Us>
  constexpr TypeSet<Ts..., Us...> operator+(TypeSet<Us...> /*other*/) const {
    return {};
  }
};

inline constexpr TypeSet<float, double, Float16, BFloat16> kFloatingTypes;
inline constexpr TypeSet<int8_t, int16_t, int32_t, int64_t> kSignedTypes;
inline constexpr auto kIntegerTypes =
    kSignedTypes + TypeSet<uint8_t, uint16_t, uint32_t, uint64_t>();
inline constexpr TypeSet<std::complex<float>, std::complex<double>> kComplexTypes;
inline constexpr auto kInexactTypes = kFloatingTypes + kComplexTypes;
inline constexpr auto kRealTypes = kFloatingTypes + kIntegerTypes;
inline constexpr auto kNumericTypes = kRealTypes + kComplexTypes;
inline constexpr auto kPlainTypes = kNumericTypes + TypeSet<bool>();
inline constexpr auto kValueTypes = kPlainTypes + TypeSet<std::string>();

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <typename T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

/// The type in which arithmetic on `T` is done.
template <typename T>
using Arithmetic = std::conditional_t<kIsHalf<T>, float, T>;

/// Returns `body.operator()<T>()` for the `T` of the set that `dtype` names, so write
/// `dispatch(kRealTypes, dtype, [&]<typename T>() {...})`. Any other dtype is a `TypeError`.
template <typename T, typename... Rest, typename Body>
decltype(auto) dispatch(TypeSet<T, Rest...> /*types*/, DType dtype, Body&& body) {
  if (dtype == kDTypeOf<T>) return body.template operator()<T>();
  if constexpr (sizeof...(Rest) > 0) {
    return dispatch(TypeSet<Rest...>(), dtype, body);
  } else {
    throw TypeError("the element type {} is not supported here", dtype);
  }
}

}  // namespace hansa
