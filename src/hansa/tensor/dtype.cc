#include "hansa/tensor/dtype.h"

#include <array>

namespace hansa {
namespace {

enum class Family { kNone, kFloating, kInteger, kComplex, kBool, kObject };

struct Traits {
  std::string_view name;
  size_t size = 0;
  Family family = Family::kNone;
};

constexpr auto kTraits = [] {
  std::array<Traits, 24> table{};
  const auto add = [&]<typename T>(T*, std::string_view name, Family family) {
    table[static_cast<size_t>(kDTypeOf<T>)] = {name, sizeof(T), family};
  };
  add(static_cast<Float16*>(nullptr), "float16", Family::kFloating);
  add(static_cast<BFloat16*>(nullptr), "bfloat16", Family::kFloating);
  add(static_cast<float*>(nullptr), "float32", Family::kFloating);
  add(static_cast<double*>(nullptr), "float64", Family::kFloating);
  add(static_cast<int8_t*>(nullptr), "int8", Family::kInteger);
  add(static_cast<int16_t*>(nullptr), "int16", Family::kInteger);
  add(static_cast<int32_t*>(nullptr), "int32", Family::kInteger);
  add(static_cast<int64_t*>(nullptr), "int64", Family::kInteger);
  add(static_cast<uint8_t*>(nullptr), "uint8", Family::kInteger);
  add(static_cast<uint16_t*>(nullptr), "uint16", Family::kInteger);
  add(static_cast<uint32_t*>(nullptr), "uint32", Family::kInteger);
  add(static_cast<uint64_t*>(nullptr), "uint64", Family::kInteger);
  add(static_cast<std::complex<float>*>(nullptr), "complex64", Family::kComplex);
  add(static_cast<std::complex<double>*>(nullptr), "complex128", Family::kComplex);
  add(static_cast<bool*>(nullptr), "bool", Family::kBool);
  add(static_cast<std::string*>(nullptr), "str", Family::kObject);
  add(static_cast<Handle*>(nullptr), "variant", Family::kObject);
  table[static_cast<size_t>(DType::kResource)] = {"resource", sizeof(Handle), Family::kObject};
  return table;
}();

const Traits& traits(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

std::string to_string(DType dtype) {
  if (!is_supported(dtype)) return fmt::format("dtype#{}", static_cast<int>(dtype));
  return std::string(traits(dtype).name);
}

std::optional<DType> parse_dtype(std::string_view name) {
  if (name == "string") return DType::kString;
  for (size_t index = 0; index < kTraits.size(); ++index) {
    if (!name.empty() && kTraits[index].name == name) return static_cast<DType>(index);
  }
  return std::nullopt;
}

bool is_supported(DType dtype) { return traits(dtype).family != Family::kNone; }
bool is_floating(DType dtype) { return traits(dtype).family == Family::kFloating; }
bool is_integer(DType dtype) { return traits(dtype).family == Family::kInteger; }
bool is_complex(DType dtype) { return traits(dtype).family == Family::kComplex; }
bool is_real(DType dtype) { return is_floating(dtype) || is_integer(dtype); }
bool is_numeric(DType dtype) { return is_real(dtype) || is_complex(dtype); }
bool is_plain(DType dtype) {
  return is_supported(dtype) && traits(dtype).family != Family::kObject;
}

size_t size_of(DType dtype) {
  if (!is_supported(dtype)) throw TypeError("a tensor cannot have the element type {}", dtype);
  return traits(dtype).size;
}

}  // namespace hansa
