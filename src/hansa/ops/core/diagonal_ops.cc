// Ops on the diagonals of matrices.
#include "hansa/ops/math.h"
#include "hansa/ops/rows.h"
#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

using Grads = std::vector<Symbol>;

void check_matrices(const Shape& shape) {
  if (shape.has_rank() && shape.rank() < 2)
    throw ValueError("expected a matrix or a batch of them, got the shape {}", shape);
}

void infer_diag(const OpCall& call) {
  if (call.shape(0).is_scalar()) throw ValueError("a diagonal cannot be a scalar");
  call.outputs[0].shape = call.shape(0).concat(call.shape(0));
}

void diag(const KernelContext& c) {
  fill_zeros(c.output());
  const size_t size = c.input(0).size();
  for (size_t at = 0; at < size; ++at)
    copy_elements(c.input(0), at, c.output(), at * (size + 1), 1);
}

void infer_diag_part(const OpCall& call) {
  const Shape& shape = call.shape(0);
  if (!shape.has_rank()) return;
  const auto half = shape.slice(0, shape.rank() / 2).merge(shape.slice(shape.rank() / 2));
  if (!half) throw ValueError("the two halves of the shape {} must be equal", shape);
  call.outputs[0].shape = *half;
}

void diag_part(const KernelContext& c) {
  const size_t size = c.output().size();
  for (size_t at = 0; at < size; ++at)
    copy_elements(c.input(0), at * (size + 1), c.output(), at, 1);
}

/// The diagonals from `lower` to `upper`, where zero is the main one. Packed, each is a row, with
/// the uppermost first, and the shorter ones are padded.
struct Band {
  int64_t lower;
  int64_t upper;
  bool left_above;
  bool left_below;

  /// Nothing unless the input `k` is known.
  static std::optional<Band> of(const OpCall& call, size_t k) {
    const auto& align = call.attr<std::string>("align");
    if (align != "LEFT_LEFT" && align != "LEFT_RIGHT" && align != "RIGHT_LEFT" &&
        align != "RIGHT_RIGHT")
      throw ValueError("align must be LEFT or RIGHT twice, as in RIGHT_LEFT, got '{}'", align);
    const auto ends = call.integers(k);
    if (!ends) return std::nullopt;
    if (call.shape(k).rank() > 1 || ends->empty() || ends->size() > 2 ||
        ends->front() > ends->back())
      throw ValueError("k must be one number, or two in order, got {}", call.inputs[k].value);
    return Band{ends->front(), ends->back(), align.starts_with("LEFT"), align.ends_with("LEFT")};
  }

  int64_t count() const { return upper - lower + 1; }

  /// The shape of the band of these matrices, packed. Throws if they do not have it.
  Shape packed(const Shape& matrices) const {
    if (!matrices.has_rank()) return matrices;
    const int64_t rows = matrices[-2];
    const int64_t columns = matrices[-1];
    int64_t longest = kUnknown;
    if (rows != kUnknown && columns != kUnknown) {
      for (const int64_t end : {lower, upper}) {
        if (end != 0 && (end <= -rows || end >= columns))
          throw ValueError("the shape {} has no diagonal {}", matrices, end);
      }
      longest = std::min(rows + std::min<int64_t>(upper, 0), columns - std::max<int64_t>(lower, 0));
    }
    const Shape batch = matrices.slice(0, matrices.rank() - 2);
    return batch.concat(count() == 1 ? Shape{longest} : Shape{count(), longest});
  }

  /// Calls `visit(offset in the matrices, offset in the packed band)` for each element.
  template <typename Visit>
  void for_each(const Tensor& matrices, const Tensor& band, const Visit& visit) const {
    const int64_t rows = matrices.shape()[-2];
    const int64_t columns = matrices.shape()[-1];
    const int64_t longest = band.shape()[-1];
    for (int64_t line = 0; line * longest < std::ssize(band); ++line) {
      const int64_t diagonal = upper - line % count();
      const int64_t row = std::max<int64_t>(-diagonal, 0);
      const int64_t column = std::max<int64_t>(diagonal, 0);
      const int64_t length = std::min(rows - row, columns - column);
      const bool left = (diagonal >= 0 && left_above) || (diagonal <= 0 && left_below);
      for (int64_t at = 0; at < length; ++at) {
        visit((line / count() * rows + row + at) * columns + column + at,
              line * longest + (left ? 0 : longest - length) + at);
      }
    }
  }

  void unpack(const Tensor& band, Tensor& matrices) const {
    for_each(matrices, band, [&](int64_t in_matrices, int64_t in_band) {
      copy_elements(band, in_band, matrices, in_matrices, 1);
    });
  }
};

void infer_band_part(const OpCall& call) {
  check_matrices(call.shape(0));
  call.shape_of_rank(2, 0);
  if (const auto band = Band::of(call, 1)) call.outputs[0].shape = band->packed(call.shape(0));
}

Kernel prepare_band_part(const OpCall& call) {
  return {[band = *Band::of(call, 1)](const KernelContext& c) {
    fill_with(c.output(), c.input(2));
    band.for_each(c.input(0), c.output(), [&](int64_t in_matrices, int64_t in_band) {
      copy_elements(c.input(0), in_matrices, c.output(), in_band, 1);
    });
  }};
}

void infer_set_band(const OpCall& call) {
  check_matrices(call.shape(0));
  infer_like_input(call);
  const auto band = Band::of(call, 2);
  if (band && !band->packed(call.shape(0)).merge(call.shape(1))) {
    throw ValueError("the diagonals must have the shape {}, got {}", band->packed(call.shape(0)),
                     call.shape(1));
  }
}

Kernel prepare_set_band(const OpCall& call) {
  return {[band = *Band::of(call, 2)](const KernelContext& c) {
    copy_elements(c.input(0), 0, c.output(), 0, c.output().size());
    band.unpack(c.input(1), c.output());
  }};
}

/// A size of -1 is the least that holds the band. If both are, the matrices are square.
void infer_from_band(const OpCall& call) {
  const Shape& packed = call.shape(0);
  const auto band = Band::of(call, 1);
  const auto given_rows = scalar_integer(call, 2);
  const auto given_columns = scalar_integer(call, 3);
  call.shape_of_rank(4, 0);
  if (!band || !packed.has_rank()) return;
  const int batch_rank = packed.rank() - (band->count() == 1 ? 1 : 2);
  if (batch_rank < 0 || (band->count() > 1 && !Shape{packed[-2]}.covers({band->count()}))) {
    throw ValueError("the shape {} does not hold {} diagonals", packed, band->count());
  }
  int64_t rows = kUnknown;
  int64_t columns = kUnknown;
  if (given_rows && given_columns && packed[-1] != kUnknown) {
    const int64_t least_rows = add_sizes(packed[-1], std::max<int64_t>(-band->upper, 0));
    const int64_t least_columns = add_sizes(packed[-1], std::max<int64_t>(band->lower, 0));
    rows = *given_rows == -1 ? least_rows : *given_rows;
    columns = *given_columns == -1 ? least_columns : *given_columns;
    if (*given_rows == -1 && *given_columns == -1) rows = columns = std::max(rows, columns);
    if (std::min(rows - least_rows, columns - least_columns) != 0) {
      throw ValueError("diagonals {} to {} of length {} do not fit {} rows and {} columns",
                       band->lower, band->upper, packed[-1], rows, columns);
    }
  }
  call.outputs[0].shape = packed.slice(0, batch_rank).concat({rows, columns});
}

Kernel prepare_from_band(const OpCall& call) {
  return {[band = *Band::of(call, 1)](const KernelContext& c) {
    fill_with(c.output(), c.input(4));
    band.unpack(c.input(0), c.output());
  }};
}

Symbol band_of(const GradientContext& c, const Symbol& matrices, const Symbol& k) {
  return c.graph().apply("MatrixDiagPartV3", {matrices, k, scalar_like(matrices, 0)},
                         {{"align", c.attrs.at("align")}});
}

Symbol with_band(const GradientContext& c, const Symbol& matrices, const Symbol& band,
                 const Symbol& k) {
  return c.graph().apply("MatrixSetDiagV3", {matrices, band, k}, {{"align", c.attrs.at("align")}});
}

Grads band_part_gradient(const GradientContext& c) {
  const Symbol grad = with_band(c, zeros_like(c.inputs[0]), c.grad(), c.inputs[1]);
  if (!c.wanted[2]) return {grad};
  return {grad, {}, reduce_sum(c.grad()) - reduce_sum(grad)};
}

Grads from_band_gradient(const GradientContext& c) {
  const Symbol grad = band_of(c, c.grad(), c.inputs[1]);
  if (!c.wanted[4]) return {grad};
  return {grad, {}, {}, {}, reduce_sum(c.grad()) - reduce_sum(grad)};
}

Grads set_band_gradient(const GradientContext& c) {
  return {with_band(c, c.grad(), zeros_like(c.inputs[1]), c.inputs[2]),
          band_of(c, c.grad(), c.inputs[2])};
}

void infer_keep_band(const OpCall& call) {
  check_matrices(call.shape(0));
  check_indices(call, 1);
  for (const int input : {1, 2}) {
    const int64_t size = call.shape(0)[input - 3];
    const auto count = scalar_integer(call, input);
    if (count && size != kUnknown && *count > size) {
      throw ValueError("the shape {} has no {} diagonals {} the main one", call.shape(0), *count,
                       input == 1 ? "below" : "above");
    }
  }
  infer_like_input(call);
}

/// A negative count keeps the whole triangle.
Kernel prepare_keep_band(const OpCall& call) {
  return {[rows = call.shape(0)[-2], columns = call.shape(0)[-1], below = *scalar_integer(call, 1),
           above = *scalar_integer(call, 2)](const KernelContext& c) {
    fill_zeros(c.output());
    for (int64_t start = 0; start < std::ssize(c.output()); start += columns) {
      const int64_t row = start / columns % rows;
      const int64_t begin = below < 0 ? 0 : std::max<int64_t>(row - below, 0);
      const int64_t end = above < 0 ? columns : std::min(row + above + 1, columns);
      if (begin < end)
        copy_elements(c.input(0), start + begin, c.output(), start + begin, end - begin);
    }
  }};
}

/// For an op whose gradient is another op, with the same further inputs.
GradientRule gradient_by(const char* op) {
  return [op](const GradientContext& c) -> Grads {
    std::vector<Symbol> inputs(c.inputs.begin(), c.inputs.end());
    inputs[0] = c.grad();
    return {c.graph().apply(op, inputs)};
  };
}

}  // namespace

void register_diagonal_ops(OpRegistry& ops) {
  ops.add("Diag(diagonal: T) -> (output: T)",
          {.accepts = is_numeric,
           .infer = infer_diag,
           .prepare = [](const OpCall&) { return Kernel{diag}; },
           .gradient = gradient_by("DiagPart")});
  ops.add("DiagPart(input: T) -> (diagonal: T)",
          {.accepts = is_numeric,
           .infer = infer_diag_part,
           .prepare = [](const OpCall&) { return Kernel{diag_part}; },
           .gradient = gradient_by("Diag")});
  const Attrs align = {{"align", "RIGHT_LEFT"}};
  ops.add("MatrixDiagPartV3(input: T, k: int32, padding_value: T) -> (diagonal: T)",
          {.defaults = align,
           .value_inputs = {1},
           .infer = infer_band_part,
           .prepare = prepare_band_part,
           .gradient = band_part_gradient});
  ops.add("MatrixSetDiagV3(input: T, diagonal: T, k: int32) -> (output: T)",
          {.defaults = align,
           .value_inputs = {2},
           .infer = infer_set_band,
           .prepare = prepare_set_band,
           .gradient = set_band_gradient});
  ops.add(
      "MatrixDiagV3(diagonal: T, k: int32, num_rows: int32, num_cols: int32, padding_value: T) -> "
      "(output: T)",
      {.defaults = align,
       .value_inputs = {1, 2, 3},
       .infer = infer_from_band,
       .prepare = prepare_from_band,
       .gradient = from_band_gradient});
  ops.add("MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T)",
          {.value_inputs = {1, 2},
           .infer = infer_keep_band,
           .prepare = prepare_keep_band,
           .gradient = gradient_by("MatrixBandPart")});
}

}  // namespace hansa::internal
