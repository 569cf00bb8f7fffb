// Between numbers and strings.
#include <charconv>
#include <cstdio>
#include <cstring>

#include "hansa/ops/tf/strings.h"

namespace hansa::internal {
namespace {

constexpr int64_t kWidestField = 10'000;

/// The printf conversion that the attributes ask for, less its letter.
std::string conversion_flags(const OpCall& call) {
  const DType dtype = call.dtype(0);
  const int64_t width = call.attr<int64_t>("width");
  const int64_t precision = call.attr<int64_t>("precision");
  const bool scientific = call.attr<bool>("scientific");
  const bool shortest = call.attr<bool>("shortest");
  const auto& fill = call.attr<std::string>("fill");
  if (!is_floating(dtype) && !is_complex(dtype) && (scientific || shortest || precision >= 0)) {
    throw ValueError("scientific, shortest and precision are for floating-point numbers, not {}",
                     dtype);
  }
  if (scientific && shortest) throw ValueError("scientific and shortest exclude each other");
  if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos) {
    throw ValueError("the fill must be one of space, +, -, 0 and #, got {:?}", fill);
  }
  if (std::max(width, precision) > kWidestField)
    throw LimitError("a number may be at most {} characters wide", kWidestField);
  return fmt::format("%{}{}{}", fill, width < 0 ? "" : std::to_string(width),
                     precision < 0 ? "" : fmt::format(".{}", precision));
}

/// `style` is the conversion's letter for a floating-point number.
template <typename T>
std::string print(const std::string& flags, char style, const T& value) {
  const auto printed = [](const std::string& format, auto argument) {
    std::string text(std::snprintf(nullptr, 0, format.c_str(), argument), ' ');
    std::snprintf(text.data(), text.size() + 1, format.c_str(), argument);
    return text;
  };
  if constexpr (kIsComplex<T>) {
    return fmt::format("({},{})", print(flags, style, value.real()),
                       print(flags, style, value.imag()));
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_unsigned_v<T>) {
    return printed(flags + "ju", uintmax_t{value});
  } else if constexpr (std::is_integral_v<T>) {
    return printed(flags + "jd", intmax_t{value});
  } else if constexpr (std::is_same_v<T, std::string>) {
    return flags == "%" ? value : printed(flags + 's', value.c_str());
  } else {
    return printed(flags + style, static_cast<double>(value));
  }
}

Kernel prepare_as_string(const OpCall& call) {
  const char style = call.attr<bool>("shortest") ? 'g' : call.attr<bool>("scientific") ? 'e' : 'f';
  return {[style, flags = conversion_flags(call)](const KernelContext& c) {
    dispatch(kValueTypes, c.input(0).dtype(), [&]<typename T>() {
      auto* out = c.out<std::string>();
      for (const T& value : c.input(0).values<T>()) *out++ = print(flags, style, value);
    });
  }};
}

template <typename T>
T parse(const std::string& text) {
  std::string_view digits = strip_spaces(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  T value{};
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  const bool whole = end == digits.data() + digits.size();
  if (whole && fault == std::errc()) return value;
  // A float that is out of range is infinite or zero.
  if (whole && fault == std::errc::result_out_of_range && std::is_floating_point_v<T>) {
    return static_cast<T>(std::strtod(std::string(digits).c_str(), nullptr));
  }
  throw ExecutionError("{:?} is not a number of type {}", text, kDTypeOf<T>);
}

Kernel prepare_to_number(const OpCall& call) {
  return dispatch(TypeSet<float, double, int32_t, int64_t, uint32_t, uint64_t>(),
                  call.outputs[0].dtype, []<typename T>() { return for_each_string(&parse<T>); });
}

Kernel prepare_decode_raw(const OpCall& call) {
  const DType dtype = call.outputs[0].dtype;
  if (!is_plain(dtype)) throw TypeError("bytes cannot be read as {}", dtype);
  return {[dtype, little_endian = call.attr<bool>("little_endian")](const KernelContext& c) {
    const auto texts = c.input(0).values<std::string>();
    const size_t length = texts.empty() ? 0 : texts[0].size();
    const size_t width = size_of(dtype);
    if (length % width != 0)
      throw ExecutionError("{} bytes are not a whole number of {} values", length, dtype);
    Tensor result(dtype, c.input(0).shape().concat({static_cast<int64_t>(length / width)}));
    const std::span bytes(static_cast<uint8_t*>(result.mutable_raw()), result.bytes());
    for (size_t index = 0; index < texts.size(); ++index) {
      if (texts[index].size() != length) {
        throw ExecutionError("the strings must have one length, got {} and {}", length,
                             texts[index].size());
      }
      std::memcpy(bytes.data() + index * length, texts[index].data(), length);
    }
    const size_t number = is_complex(dtype) ? width / 2 : width;
    for (size_t at = 0; !little_endian && at < bytes.size(); at += number)
      std::ranges::reverse(bytes.subspan(at, number));
    // Any other byte in a bool would be undefined behaviour.
    if (dtype == DType::kBool)
      std::ranges::replace_if(
          bytes, [](uint8_t byte) { return byte > 1; }, 1);
    c.output() = std::move(result);
  }};
}

}  // namespace

void register_text_number_ops(OpRegistry& ops) {
  ops.add("AsString(input: T) -> (output: string)",
          string_op(prepare_as_string, {{"precision", -1},
                                        {"scientific", false},
                                        {"shortest", false},
                                        {"width", -1},
                                        {"fill", ""}}));
  ops.add("StringToNumber(string_tensor: string) -> (output: out_type)",
          string_op(prepare_to_number, {{"out_type", DType::kFloat32}}));
  ops.add("DecodeRaw(bytes: string) -> (output: out_type)",
          {.defaults = {{"little_endian", true}},
           .kind = OpKind::kProduce,
           .infer =
               [](const OpCall& call) { call.outputs[0].shape = call.shape(0).concat({kUnknown}); },
           .prepare = prepare_decode_raw});
}

}  // namespace hansa::internal
