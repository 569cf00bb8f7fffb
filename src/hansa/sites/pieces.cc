#include "hansa/sites/pieces.h"

#include <bit>
#include <cstring>

#include "hansa/base/limits.h"
#include "hansa/sites/stream.h"

namespace hansa::sites {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are sent as they are stored");

TensorSpec declared_spec(const wire::Piece& first, const TensorSpec& expected) {
  const auto& dims = first.shape().dims();
  const auto dtype = static_cast<DType>(first.dtype());
  if (!first.has_shape() || !is_supported(dtype) || dims.size() > limits::kRank ||
      std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
    throw ValueError("expected the first piece of a {}, got a malformed one", expected);
  }
  TensorSpec spec{dtype, Shape(std::span(dims.data(), dims.size()))};
  if (dtype != expected.dtype || !expected.shape.covers(spec.shape))
    throw ValueError("expected a tensor of {}, got {}", expected, spec);
  check_tensor_size(spec.dtype, spec.shape);
  return spec;
}

size_t bytes_of(const TensorSpec& spec) { return spec.shape.elements() * size_of(spec.dtype); }

void for_each_piece(const TensorSpec& spec, wire::Piece piece, const PieceSource& next,
                    const std::function<void(size_t offset, const wire::Piece&)>& take) {
  const size_t total = bytes_of(spec);
  for (size_t offset = 0;;) {
    const std::string& bytes = piece.elements();
    const size_t due = std::min(kPieceBytes, total - offset);
    if (bytes.size() != due || piece.dtype() != static_cast<int32_t>(spec.dtype) ||
        (offset > 0 && piece.has_shape())) {
      throw ValueError("expected {} more bytes of a {}, got another piece, of {}", due, spec,
                       bytes.size());
    }
    if (spec.dtype == DType::kBool &&
        bytes.find_first_not_of(std::string_view("\0\1", 2)) != std::string::npos) {
      throw ValueError("a {} has an element that is neither true nor false", spec);
    }
    take(offset, piece);
    offset += due;
    if (offset == total) return;
    piece = next();
  }
}

}  // namespace

void send_tensor(const Tensor& tensor, const PieceSink& send) {
  HANSA_CHECK(is_plain(tensor.dtype()));
  const std::string_view bytes(static_cast<const char*>(tensor.raw()), tensor.bytes());
  for (size_t offset = 0; offset == 0 || offset < bytes.size(); offset += kPieceBytes) {
    wire::Piece piece;
    piece.set_dtype(static_cast<int32_t>(tensor.dtype()));
    const std::span<const int64_t> dims = tensor.shape().dims();
    if (offset == 0) piece.mutable_shape()->mutable_dims()->Add(dims.begin(), dims.end());
    piece.set_elements(std::string(bytes.substr(offset, kPieceBytes)));
    send(std::move(piece));
  }
}

Tensor receive_tensor(const TensorSpec& expected, const PieceSource& next, int64_t& spare_bytes) {
  wire::Piece first = next();
  const TensorSpec spec = declared_spec(first, expected);
  if (!expected.shape.is_static()) {
    const auto bytes = static_cast<int64_t>(bytes_of(spec));
    if (bytes > spare_bytes)
      throw LimitError("a {} is past the limit on tensors whose type has no size", spec);
    spare_bytes -= bytes;
  }
  Tensor tensor(spec.dtype, spec.shape);
  for_each_piece(spec, std::move(first), next, [&](size_t offset, const wire::Piece& piece) {
    std::ranges::copy(piece.elements(), static_cast<char*>(tensor.mutable_raw()) + offset);
  });
  return tensor;
}

void receive_pieces(const TensorSpec& expected, const PieceSource& next,
                    const std::function<void(size_t, const Tensor&)>& take) {
  wire::Piece first = next();
  const TensorSpec spec = declared_spec(first, expected);
  for_each_piece(spec, std::move(first), next, [&](size_t offset, const wire::Piece& piece) {
    take(offset / size_of(spec.dtype), elements_of(piece));
  });
}

Tensor elements_of(const wire::Piece& piece) {
  const auto dtype = static_cast<DType>(piece.dtype());
  HANSA_CHECK(is_plain(dtype) && piece.elements().size() % size_of(dtype) == 0);
  Tensor elements(dtype, {static_cast<int64_t>(piece.elements().size() / size_of(dtype))});
  std::ranges::copy(piece.elements(), static_cast<char*>(elements.mutable_raw()));
  return elements;
}

void set_elements(wire::Piece& piece, const Tensor& elements) {
  piece.mutable_elements()->assign(static_cast<const char*>(elements.raw()), elements.bytes());
}

}  // namespace hansa::sites
