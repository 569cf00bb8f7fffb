#include "hansa/backends/xla/hlo/builder.h"

#include "hansa/backends/xla/hlo/syntax.h"
#include "hansa/tensor/uniform.h"

namespace hansa::xla {
namespace {

std::string element_type(DType dtype) {
  if (!is_plain(dtype)) throw Unlowerable("a device has no tensors of {}", dtype);
  const size_t bits = 8 * size_of(dtype);
  if (dtype == DType::kBool) return "i1";
  if (dtype == DType::kBFloat16) return "bf16";
  if (is_complex(dtype)) return fmt::format("complex<f{}>", bits / 2);
  return fmt::format("{}{}",
                     is_floating(dtype)           ? "f"
                     : to_string(dtype)[0] == 'u' ? "ui"
                                                  : "i",
                     bits);
}

std::string names_of(const Vals& values) {
  std::vector<std::string> names;
  for (const Val& value : values) {
    HANSA_CHECK(value.is_valid());
    names.push_back(fmt::format("%{}", value.id));
  }
  return join(names);
}

std::string elements_text(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBool) return tensor.item<bool>() ? "true" : "false";
  std::string text = "\"0x";
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(tensor.raw()), tensor.bytes()))
    text += {"0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]};
  return text + '"';
}

}  // namespace

Val Builder::constant(const Tensor& value) {
  element_type(value.dtype());
  const Dims dims = dims_of(value.shape());
  if (value.size() == 0) return full(value.dtype(), dims, 0);
  if (value.rank() > 0) {
    if (internal::is_uniform(value))
      return broadcast(constant(value.reshaped({value.shape().elements()}).row(0)), dims, {});
    if (value.dtype() == DType::kBool) {
      void* bytes = const_cast<void*>(value.raw());
      return not_equal(constant(Tensor::borrow(DType::kUInt8, value.shape(), bytes)), 0);
    }
  }
  const Val like{.dtype = value.dtype(), .dims = dims};
  const std::string type = type_of(like);
  const std::string text = fmt::format("dense<{}> : {}", elements_text(value), type);
  Val& known = known_constants_[text];
  if (!known.is_valid()) {
    known = fresh(like);
    constants_ += fmt::format("%{} = stablehlo.constant {}\n", known.id, text);
  }
  return known;
}

Val Builder::full(DType dtype, const Dims& dims, double value) {
  element_type(dtype);
  return broadcast(constant(Tensor::full(dtype, {}, value)), dims, {});
}

Val Builder::iota(DType dtype, const Dims& dims, int64_t axis) {
  return emit("iota", {}, {{.dtype = dtype, .dims = dims}},
              fmt::format("iota_dimension = {} : i64", axis))[0];
}

Val Builder::size(Dim dim, DType dtype) {
  const auto number = [&](int64_t value) {
    return scalar(is_integer(dtype) ? dtype : DType::kInt64, static_cast<double>(value));
  };
  Val count = number(dim.bound);
  if (dim.is_padded())
    count = count - convert(variables_[dim.variable].second, count.dtype) * number(dim.slope);
  return convert(count, dtype);
}

Dim Builder::padded(const Val& count, int64_t bound) {
  variables_.emplace_back(bound, static_cast<double>(bound) - convert(count, DType::kInt32));
  return {bound, 1, static_cast<int>(variables_.size() - 1)};
}

Val Builder::parameter(DType dtype, Dims dims, bool stacked) {
  return parameters_.emplace_back(
      fresh({.dtype = dtype, .dims = std::move(dims), .stacked = stacked}));
}

std::string Builder::region(const Vals& arguments, const Region& body) {
  Vals inner;
  for (const Val& argument : arguments) inner.push_back(fresh(argument));
  const size_t start = text_.size();
  const Vals results = body(inner);
  std::string text =
      fmt::format("{{\n^bb0({}):\n{}\"stablehlo.return\"({}) : ({}) -> ()\n}}", declare(inner),
                  std::string_view(text_).substr(start), names_of(results), types_of(results));
  text_.resize(start);
  return text;
}

Vals Builder::emit(std::string_view op, const Vals& operands, Vals results, std::string_view attrs,
                   std::string_view regions) {
  for (Val& result : results) result = fresh(result);
  text_ += fmt::format("{} = \"{}{}\"({}){} {{{}}} : ({}) -> ({})\n", names_of(results),
                       op.find('.') == std::string_view::npos ? "stablehlo." : "", op,
                       names_of(operands), regions.empty() ? "" : fmt::format(" ({})", regions),
                       attrs, types_of(operands), types_of(results));
  return results;
}

void Builder::rewind(Mark mark) {
  text_.resize(mark.text);
  client_bytes_ = mark.bytes;
}

void Builder::count_memory(const Val& value) {
  if (value.stacked)
    client_bytes_ += bounds_of(value.dims).elements() * static_cast<int64_t>(size_of(value.dtype));
}

std::string Builder::finish(const Vals& results) const {
  return fmt::format(
      "module @hansa {{\nfunc.func public @main({0}) -> ({1}) {{\n{2}{3}return {4} : {1}\n}}\n}}\n",
      declare(parameters_), types_of(results), constants_, text_, names_of(results));
}

Val Builder::fresh(Val like) {
  if (std::ranges::any_of(like.dims, [](Dim dim) { return dim.slope < 0 || dim.bound < 0; }))
    throw Unlowerable("an axis grows as the batch shrinks");
  like.builder = this;
  like.id = next_id_++;
  return like;
}

std::string Builder::type_of(const Val& value) const {
  std::string text = value.stacked ? fmt::format("tensor<{}x", clients_) : "tensor<";
  for (const Dim& dim : value.dims) text += fmt::format("{}x", dim.bound);
  return text + element_type(value.dtype) + '>';
}

std::string Builder::types_of(const Vals& values) const {
  std::vector<std::string> types;
  for (const Val& value : values) types.push_back(type_of(value));
  return join(types);
}

std::string Builder::declare(const Vals& values) const {
  std::vector<std::string> parts;
  for (const Val& value : values) parts.push_back(fmt::format("%{}: {}", value.id, type_of(value)));
  return join(parts);
}

}  // namespace hansa::xla
