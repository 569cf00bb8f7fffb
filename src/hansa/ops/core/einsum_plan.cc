#include "hansa/ops/core/einsum_plan.h"

#include <cstring>

#include "hansa/ops/core/batched_product.h"
#include "hansa/ops/elementwise.h"

namespace hansa::internal {
namespace {

bool has(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

/// The labels that pass, each once.
Labels select(const Labels& labels, const std::function<bool(int)>& test) {
  Labels chosen;
  for (const int label : labels) {
    if (test(label) && !has(chosen, label)) chosen.push_back(label);
  }
  return chosen;
}

Labels chain(Labels first, const Labels& second, const Labels& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

template <typename T>
void add_along(const StridedWalk& walk, const void* from, void* to) {
  walk.for_each_run([&](size_t /*position*/, const StridedWalk::Offsets& offsets) {
    for (size_t i = 0; i < walk.run_length(); ++i) {
      const Arithmetic<T> term = static_cast<const T*>(from)[offsets[0] + i * walk.run_stride(0)];
      T& total = static_cast<T*>(to)[offsets[1] + i * walk.run_stride(1)];
      total = static_cast<T>(kAdd(Arithmetic<T>(total), term));
    }
  });
}

/// Copies an array into another order of axes. Labels that the target lacks are summed over.
using Move = std::function<void(const void* from, void* to)>;

Move plan_move(DType dtype, const Contraction& all, const Labels& from, const Labels& to) {
  const Labels walked = select(chain(to, from, {}), [](int /*label*/) { return true; });
  const auto strides_in = [&](const Labels& labels) {
    const Strides dense = dense_strides(all.shape(labels));
    Strides strides(walked.size());
    for (size_t axis = 0; axis < labels.size(); ++axis)
      strides[std::ranges::find(walked, labels[axis]) - walked.begin()] += dense[axis];
    return strides;
  };
  const StridedWalk walk(all.shape(walked), {strides_in(from), strides_in(to)});
  const Shape flat = {all.shape(to).elements()};
  if (walked == to) {
    return [=](const void* source, void* target) {
      Tensor result = Tensor::borrow(dtype, flat, target);
      strided_copy(walk, Tensor::borrow(dtype, {}, const_cast<void*>(source)), 0, result);
    };
  }
  const auto add = dispatch(kNumericTypes, dtype, []<typename T>() { return &add_along<T>; });
  return [=](const void* source, void* target) {
    std::memset(target, 0, flat.elements() * size_of(dtype));
    add(walk, source, target);
  };
}

/// A factor or the product, which passes through scratch unless it lies as the product needs.
struct Staged {
  Move move;
  size_t offset = 0;
};

Kernel plan_product(DType dtype, const Contraction& all) {
  const Labels& out = all.output;
  const auto own_labels = [&](size_t input) {
    return select(out, [&](int label) { return !has(all.inputs[1 - input], label); });
  };
  const Labels batch = select(
      out, [&](int label) { return has(all.inputs[0], label) && has(all.inputs[1], label); });
  // Exchanging the factors transposes the product for free.
  const size_t left = chain(batch, own_labels(1), own_labels(0)) == out &&
                              chain(batch, own_labels(0), own_labels(1)) != out
                          ? 1
                          : 0;
  const Labels& a = all.inputs[left];
  const Labels& b = all.inputs[1 - left];
  const Labels rows = own_labels(left);
  const Labels columns = own_labels(1 - left);
  const Labels inner =
      select(all.shape(a).elements() >= all.shape(b).elements() ? a : b,
             [&](int label) { return has(a, label) && has(b, label) && !has(out, label); });

  size_t scratch = 0;
  const auto stage = [&](const Labels& from, const Labels& to, const Labels& kept) {
    if (from == to) return Staged();
    check_tensor_size(dtype, all.shape(kept));
    const size_t offset = scratch;
    scratch += (all.shape(kept).elements() * size_of(dtype) + 63) / 64 * 64;
    return Staged{plan_move(dtype, all, from, to), offset};
  };
  const Labels plain_a = chain(batch, rows, inner);
  const Labels plain_b = chain(batch, inner, columns);
  const Labels plain_out = chain(batch, rows, columns);
  const kernels::GemmShape shape{all.shape(rows).elements(),
                                 all.shape(columns).elements(),
                                 all.shape(inner).elements(),
                                 a != plain_a && a == chain(batch, inner, rows),
                                 b != plain_b && b == chain(batch, columns, inner),
                                 all.in_bfloat16};
  const Staged first = shape.transpose_a ? Staged() : stage(a, plain_a, plain_a);
  const Staged second = shape.transpose_b ? Staged() : stage(b, plain_b, plain_b);
  const Staged result = stage(plain_out, out, plain_out);
  const BatchedProduct product(dtype, shape, all.shape(batch), all.shape(batch), false);

  const auto run = [=](const KernelContext& c) {
    char* const spare = static_cast<char*>(c.scratch);
    const auto arranged = [&](const Staged& staged, size_t input) -> const void* {
      if (!staged.move) return c.input(input).raw();
      staged.move(c.input(input).raw(), spare + staged.offset);
      return spare + staged.offset;
    };
    void* const target = result.move ? spare + result.offset : c.output().mutable_raw();
    product.run(arranged(first, left), arranged(second, 1 - left), target, spare + scratch);
    if (result.move) result.move(target, c.output().mutable_raw());
  };
  return {.run = run, .scratch_bytes = scratch + product.scratch_bytes()};
}

}  // namespace

Shape Contraction::shape(const Labels& labels) const {
  std::vector<int64_t> dims;
  for (const int label : labels) dims.push_back(sizes.at(label));
  return Shape(dims);
}

Kernel plan_contraction(DType dtype, Contraction contraction) {
  if (std::ranges::any_of(contraction.sizes, [](const auto& size) { return size.second == 0; })) {
    return {[](const KernelContext& c) { std::fill_n(c.out<char>(), c.output().bytes(), 0); }};
  }
  // An axis of size one changes no layout, and would only hide that two are the same.
  const auto is_unit = [&](int label) { return contraction.sizes.at(label) == 1; };
  for (Labels& labels : contraction.inputs) std::erase_if(labels, is_unit);
  std::erase_if(contraction.output, is_unit);
  if (contraction.inputs.size() == 2) return plan_product(dtype, contraction);
  return {[move = plan_move(dtype, contraction, contraction.inputs[0], contraction.output)](
              const KernelContext& c) { move(c.input(0).raw(), c.output().mutable_raw()); }};
}

}  // namespace hansa::internal
