#include "hansa/data/readers/npy.h"

#include <re2/re2.h>

#include <algorithm>
#include <cstring>

namespace hansa::data::internal {
namespace {

struct Header {
  bool is_big_endian = false;
  char kind = 0;
  /// Of one element.
  int64_t bytes = 0;
  bool is_fortran = false;
  Shape shape;
};

/// The text is a Python dictionary, such as {'descr': '<f4', 'fortran_order': False, 'shape':
/// (3,)}.
Header parse_header(const std::string& text) {
  static const RE2 descr(R"(['"]descr['"]\s*:\s*['"]([<>|=]?)([a-zA-Z])(\d{0,8})['"])");
  static const RE2 order(R"(['"]fortran_order['"]\s*:\s*(True|False))");
  static const RE2 shape(R"(['"]shape['"]\s*:\s*\(([\d\sL,]*)\))");
  static const RE2 dim(R"(\s*(\d+)L?\s*(?:,\s*|$))");
  std::string endian, kind, width, fortran, dims_text;
  if (!RE2::PartialMatch(text, order, &fortran) || !RE2::PartialMatch(text, shape, &dims_text)) {
    throw ValueError("its header is damaged");
  }
  if (!RE2::PartialMatch(text, descr, &endian, &kind, &width)) {
    throw ValueError("it holds records or dates; save an array of numbers for each field");
  }
  if (kind == "O") {
    throw ValueError(
        "it holds pickled objects, which are never read; save arrays of numbers, or of strings as "
        "from `astype(str)`");
  }
  std::vector<int64_t> dims;
  re2::StringPiece rest(dims_text);
  for (int64_t size = 0; RE2::Consume(&rest, dim, &size);) dims.push_back(size);
  if (!rest.empty() || width.empty()) throw ValueError("its header is damaged");
  return {endian == ">", kind.front(), std::stoll(width) * (kind == "U" ? 4 : 1), fortran == "True",
          Shape(dims)};
}

DType dtype_of(const Header& header) {
  if (header.kind == 'U' || header.kind == 'S') return DType::kString;
  if (header.kind == 'b' && header.bytes == 1) return DType::kBool;
  const char* family = header.kind == 'f'   ? "float"
                       : header.kind == 'i' ? "int"
                       : header.kind == 'u' ? "uint"
                                            : "";
  const std::optional<DType> dtype = parse_dtype(fmt::format("{}{}", family, 8 * header.bytes));
  if (!dtype) {
    throw ValueError("expected real numbers, booleans or strings, got the dtype '{}{}'",
                     header.kind, header.bytes);
  }
  return *dtype;
}

void reverse_bytes(char* bytes, size_t size, size_t width) {
  for (size_t start = 0; start < size; start += width)
    std::reverse(bytes + start, bytes + start + width);
}

std::string utf8_of(std::string_view utf32) {
  std::string text;
  for (size_t start = 0; start < utf32.size(); start += 4) {
    uint32_t code = 0;
    std::memcpy(&code, utf32.data() + start, 4);
    if (code > 0x10FFFF || (code >= 0xD800 && code < 0xE000))
      throw ValueError("its text is damaged");
    const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text += static_cast<char>((tail == 0 ? 0 : 0xFF80 >> tail) | code >> (6 * tail));
    for (int left = tail - 1; left >= 0; --left)
      text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
  }
  return text;
}

Tensor read_values(const Header& header, DType dtype, size_t size, const ReadBytes& read) {
  Tensor values(dtype, header.shape);
  if (dtype != DType::kString) {
    char* bytes = static_cast<char*>(values.mutable_raw());
    read(bytes, size);
    if (header.is_big_endian) reverse_bytes(bytes, size, header.bytes);
    if (dtype == DType::kBool)
      std::transform(bytes, bytes + size, bytes, [](char byte) { return byte != 0; });
    return values;
  }
  for (std::string& text : values.mutable_values<std::string>()) {
    text.resize(header.bytes);
    read(text.data(), text.size());
    if (header.kind == 'U') {
      if (header.is_big_endian) reverse_bytes(text.data(), text.size(), 4);
      text = utf8_of(text);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return values;
}

/// `values` has the right shape, but its elements are in the order in which the first axis is
/// fastest.
Tensor from_fortran_order(const Tensor& values) {
  const std::span dims = values.shape().dims();
  Tensor result(values.dtype(), values.shape());
  for (size_t from = 0; from < values.size(); ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t dim : dims) {
      to = to * dim + rest % dim;
      rest /= dim;
    }
    copy_elements(values, from, result, to, 1);
  }
  return result;
}

}  // namespace

Tensor read_npy(uint64_t size, const ReadBytes& read) {
  constexpr uint32_t kMostHeaderBytes = 1 << 16;
  char start[8] = {};
  if (size >= sizeof(start) + 2) read(start, sizeof(start));
  if (std::string_view(start, 6) != "\x93NUMPY" || start[6] < 1 || start[6] > 3) {
    throw ValueError("it is not an array in NumPy's format");
  }
  const size_t length_bytes = start[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  read(&length, length_bytes);
  const uint64_t before = sizeof(start) + length_bytes + length;
  if (length > kMostHeaderBytes || before > size) throw ValueError("its header is damaged");
  std::string text(length, '\0');
  read(text.data(), length);

  const Header header = parse_header(text);
  const DType dtype = dtype_of(header);
  check_tensor_size(dtype, header.shape);
  const auto declared = static_cast<uint64_t>(header.shape.elements() * header.bytes);
  if (declared != size - before || header.bytes == 0) {
    throw ValueError("it is damaged: its header declares {} bytes of shape {}, but {} follow",
                     declared, header.shape, size - before);
  }
  const Tensor values = read_values(header, dtype, declared, read);
  return header.is_fortran && values.rank() > 1 ? from_fortran_order(values) : values;
}

}  // namespace hansa::data::internal
