// Batch normalisation, softmax and the losses.
#include "hansa/backends/xla/lowerings/arrays.h"

namespace hansa::xla {
namespace {

/// Goes between images and vectors with a value for each of their channels.
class Channels {
 public:
  explicit Channels(const Use& use)
      : dims_(use[0].dims),
        axis_(use.attr<std::string>("data_format")[1] == 'C' ? 1 : use[0].rank() - 1),
        others_(axes_from(0, use[0].rank())) {
    std::erase(others_, axis_);
    Dims rest = dims_;
    rest.erase(rest.begin() + axis_);
    count_ = use.builder().size(product(rest), DType::kFloat32);
  }

  /// The elements of one channel.
  const Val& count() const { return count_; }
  Val sum(const Val& images) const { return reduce(Reduction::kSum, images, others_); }
  Val spread(const Val& vector) const { return broadcast(vector, dims_, {axis_}); }

 private:
  Dims dims_;
  int64_t axis_;
  Axes others_;
  Val count_;
};

Val deviation(const Use& use, const Val& variance) {
  return apply("sqrt", {variance + use.attr<float>("epsilon")});
}

Vals lower_batch_norm(Use& use) {
  const Channels channels(use);
  const Val x = widened(use[0]);
  const Val& count = channels.count();
  const bool training = use.attr<bool>("is_training");
  const Val mean = training ? channels.sum(x) / count : use[3];
  const Val centred = x - channels.spread(mean);
  const Val variance = training ? channels.sum(centred * centred) / count : use[4];
  const Val y =
      centred * channels.spread(use[1] / deviation(use, variance)) + channels.spread(use[2]);

  Vals results = {convert(y, use[0].dtype), mean, variance, mean, variance};
  if (training) {
    const float factor = use.attr<float>("exponential_avg_factor");
    const auto moved = [&](size_t input, const Val& target) {
      return factor == 1 ? target : (1 - factor) * use[input] + factor * target;
    };
    results[1] = moved(3, mean);
    results[2] = moved(4, variance * (count / maximum(count - 1, 1)));
  }
  results.resize(use.output_count(), scalar_like(mean, 0));
  return results;
}

Vals lower_batch_norm_grad(Use& use) {
  const Channels channels(use);
  const Val& count = channels.count();
  const Val grad = widened(use[0]);
  const Val centred = widened(use[1]) - channels.spread(use[3]);
  const Val precision = 1 / deviation(use, use[4]);
  const Val offset_grad = channels.sum(grad);
  // The moments of an empty batch are NaN, but its gradients are zero.
  const Val products = channels.sum(centred * grad);
  const Val scale_grad = select(count > 0, products * precision, products);
  const Val direct = use[2] * precision;
  Val x_grad = grad * channels.spread(direct);
  if (use.attr<bool>("is_training")) {
    x_grad = x_grad - centred * channels.spread(direct * precision * scale_grad / count) -
             channels.spread(direct * offset_grad / count);
  }
  const Val none = use.builder().full(DType::kFloat32, {0}, 0);
  return {convert(x_grad, use[0].dtype), scale_grad, offset_grad, none, none};
}

Val over_classes(Reduction how, const Val& x) { return reduce(how, x, {x.rank() - 1}); }

/// The parts of a softmax over the last axis. XLA drops those that go unused.
struct Softmax {
  explicit Softmax(const Val& logits)
      : shifted(logits - per_class(over_classes(Reduction::kMax, logits), logits.dims)),
        odds(apply("exponential", {shifted})),
        total(over_classes(Reduction::kSum, odds)) {}

  static Val per_class(const Val& rows, const Dims& dims) {
    return broadcast(rows, dims, axes_from(0, rows.rank()));
  }
  Val log_total() const { return apply("log", {total}); }
  Val shares() const { return odds / per_class(total, odds.dims); }
  Val log_shares() const { return shifted - per_class(log_total(), odds.dims); }

  Val shifted;
  Val odds;
  Val total;
};

Vals lower_sparse_cross_entropy(Use& use) {
  const Softmax softmax(widened(use[0]));
  const Dims dims = use[0].dims;
  const Val labels = use[1];
  require_below(use, 1, dims[1]);
  const Val is_label =
      equal(use.builder().iota(labels.dtype, dims, 1), broadcast(labels, dims, {0}));
  const Val picked = over_classes(Reduction::kSum, or_zero(is_label, softmax.shifted));
  return {convert(softmax.log_total() - picked, use[0].dtype),
          convert(softmax.shares() - convert(is_label, picked.dtype), use[0].dtype)};
}

Vals lower_cross_entropy(Use& use) {
  const Softmax softmax(broadcast_to(widened(use[0]), use.output_dims(1)));
  const Val labels = widened(use[1]);
  return {convert(over_classes(Reduction::kSum, -(labels * softmax.log_shares())), use[0].dtype),
          convert(softmax.shares() - labels, use[0].dtype)};
}

}  // namespace

void add_normalization_lowerings(Lowerings& table) {
  table.add("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", lower_batch_norm);
  table.add("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", lower_batch_norm_grad);
  table.add("Softmax",
            [](Use& use) { return convert(Softmax(widened(use[0])).shares(), use[0].dtype); });
  table.add("LogSoftmax",
            [](Use& use) { return convert(Softmax(widened(use[0])).log_shares(), use[0].dtype); });
  table.add("SparseSoftmaxCrossEntropyWithLogits", lower_sparse_cross_entropy);
  table.add("SoftmaxCrossEntropyWithLogits", lower_cross_entropy);
  table.add("L2Loss", [](Use& use) {
    const Val x = widened(use[0]);
    return convert(reduce_all(Reduction::kSum, x * x) / 2, use[0].dtype);
  });
}

}  // namespace hansa::xla
