// Ops on the diagonals of matrices.
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

/// Each element's index along `axis`.
Val places(const Use& use, const Dims& dims, int64_t axis) {
  return use.builder().iota(DType::kInt32, dims, axis);
}

Dims last_two(const Dims& dims) { return {dims.end() - 2, dims.end()}; }

/// From each matrix, the elements that two matrices of indices name.
Val pick(const Val& matrices, const Val& rows, const Val& columns) {
  Axes order = axes_from(0, matrices.rank());
  std::rotate(order.begin(), order.end() - 2, order.end());
  const Val picked = gather(transpose(matrices, order), stack({rows, columns}, 2));
  order = axes_from(0, matrices.rank());
  std::rotate(order.begin(), order.begin() + 2, order.end());
  return transpose(picked, order);
}

/// The diagonals that the input `k` names, in matrices of `dims`. Packed, each is a row, with the
/// uppermost first, and the shorter ones are padded.
class Band {
 public:
  Band(const Use& use, size_t k, const Dims& dims)
      : use_(use),
        matrix_(last_two(dims)),
        lower_(use.integers(k).front()),
        upper_(use.integers(k).back()) {}

  /// `fill` stands beside the shorter diagonals.
  Val pack(const Val& matrices, const Dims& packed, const Val& fill) const {
    const Dims lines = {upper_ - lower_ + 1, packed.back()};
    const Val diagonal = static_cast<double>(upper_) - places(use_, lines, 0);
    const Val at = places(use_, lines, 1) - indent(diagonal, lines[1]);
    const Val band = pick(matrices, at - minimum(diagonal, 0), at + maximum(diagonal, 0));
    return reshape(select((at >= 0) & (at < length(diagonal)), band, fill), packed);
  }

  /// `around` gives the elements off the band.
  Val unpack(const Val& packed, const Val& around) const {
    const Val lines = lower_ == upper_ ? expanded(packed, packed.rank() - 1) : packed;
    const Val row = places(use_, matrix_, 0);
    const Val column = places(use_, matrix_, 1);
    const Val diagonal = column - row;
    const Val line = static_cast<double>(upper_) - diagonal;
    const Val at = minimum(row, column) + indent(diagonal, lines.dims.back());
    return select(is_below(line, upper_ - lower_ + 1), pick(lines, line, at), around);
  }

 private:
  Val length(const Val& diagonal) const {
    return minimum(use_.builder().size(matrix_[0]) + minimum(diagonal, 0),
                   use_.builder().size(matrix_[1]) - maximum(diagonal, 0));
  }

  /// Where a diagonal starts in its row. The main one is the longest, so it has no side.
  Val indent(const Val& diagonal, Dim longest) const {
    const auto& align = use_.attr<std::string>("align");
    const Val spare = use_.builder().size(longest) - length(diagonal);
    const Val none = scalar_like(spare, 0);
    return select(diagonal > 0, align.starts_with("LEFT") ? none : spare,
                  align.ends_with("LEFT") ? none : spare);
  }

  const Use& use_;
  Dims matrix_;
  int64_t lower_;
  int64_t upper_;
};

Val diagonal_array(Use& use) {
  const Val x = use[0];
  const Dims dims = use.output_dims();
  Val result = x;
  for (int axis = 0; axis < x.rank(); ++axis)
    result = or_zero(equal(places(use, dims, axis), places(use, dims, x.rank() + axis)), result);
  return result;
}

Val diagonal_of_array(Use& use) {
  Val x = use[0];
  if (x.rank() == 0) return x;
  const Dims dims = use.output_dims();
  Vals indices;
  for (int axis = 0; axis < x.rank(); ++axis)
    indices.push_back(places(use, dims, axis % std::ssize(dims)));
  return gather(x, stack(indices, std::ssize(dims)));
}

/// A negative count keeps the whole triangle.
Val keep_band(Use& use) {
  Val x = use[0];
  const Dims matrix = last_two(x.dims);
  for (const int side : {0, 1}) {
    const Val count = use[1 + side];
    if (!use.is_known(1 + side) || matrix[side].is_padded())
      use.require(count <= use.builder().size(matrix[side], count.dtype));
    const Val distance = places(use, matrix, side) - places(use, matrix, 1 - side);
    x = or_zero((count < 0) | (convert(distance, count.dtype) <= count), x);
  }
  return x;
}

}  // namespace

void add_matrix_lowerings(Lowerings& table) {
  table.add("Diag", diagonal_array);
  table.add("DiagPart", diagonal_of_array);
  table.add("MatrixBandPart", keep_band);
  table.add("MatrixDiagPartV3", [](Use& use) {
    const Dims packed = use.output_dims();
    return Band(use, 1, use[0].dims).pack(use[0], packed, use[2]);
  });
  table.add("MatrixSetDiagV3",
            [](Use& use) { return Band(use, 2, use[0].dims).unpack(use[1], use[0]); });
  table.add("MatrixDiagV3",
            [](Use& use) { return Band(use, 1, use.output_dims()).unpack(use[0], use[4]); });
}

}  // namespace hansa::xla
