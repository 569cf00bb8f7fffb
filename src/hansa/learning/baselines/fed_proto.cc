// FedProto (Tan et al. 2022): clients share each class's mean representation, and no weights.
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"

namespace hansa::algorithm {

namespace {

/// A row of each example's representation, and one with a 1 at its class.
struct Examples {
  Examples(const Network& model, const Pass& pass, const std::string& tap, const Symbols& batch) {
    const Symbols labels = model.labels_of(batch);
    const Symbols& scores = pass.outputs();
    if (labels.is_struct() || scores.is_struct() || scores.symbol().shape().rank() != 2 ||
        labels.symbol().shape().slice(1).elements() != 1 ||
        (is_floating(labels.symbol().dtype()) && scores.symbol().shape()[1] != 1)) {
      throw ValueError("fed_proto needs one class for each example, but the labels are {}",
                       labels.type());
    }
    const Symbol z = pass.tap(tap);
    rows = reshape(z, {-1, z.shape().slice(1).elements()});
    classes = one_hot(reshape(cast(labels, DType::kInt32), {-1}),
                      std::max<int64_t>(scores.symbol().shape()[1], 2), z.dtype());
  }

  /// For each class.
  Symbols totals() const {
    return {{"sums", matmul(classes, rows, true)},
            {"counts", expand_dims(reduce_sum(classes, {0}), 1)}};
  }

  /// The mean squared distance from the prototypes, where a class has one.
  Symbol distance(const Symbols& known) const {
    const Symbol prototypes = matmul(classes, divide_no_nan(known["sums"], known["counts"]));
    const Symbol has_one = matmul(classes, cast(known["counts"] > 0, classes.dtype()));
    return reduce_mean(has_one * square(rows - prototypes));
  }

  Symbol rows, classes;
};

Symbols totals_of(const Network& model, const Weights& w, const std::string& tap,
                  const Symbols& batch) {
  return Examples(model, model.apply(w, batch), tap, batch).totals();
}

/// Of all the client's batches.
Symbols totals_of(const Network& model, const Weights& w, const std::string& tap,
                  const Client& client, const Symbols& zeros) {
  return client.fold(zeros, [&](const Symbols& sums, const Symbols& batch) {
    return leafwise::add(sums, totals_of(model, w, tap, batch));
  });
}

}  // namespace

Definition fed_proto(double weight, const std::string& representation) {
  learning::check_non_negative("prototype_weight", weight);
  const auto round = [=](const Network& model, const Server& server, const Cohort& cohort) {
    const std::string tap = representation.empty() ? model.representation() : representation;
    const Type type = totals_of(model, server.weights, tap, model.sample_batch()).type();
    Symbols& known = server.keep("prototypes", leafwise::zeros(server.graph(), type));
    const auto drawn_in = [&](const Weights& w, const Symbols& batch) {
      const Pass pass = model.train(w, batch);
      return gradient(pass.loss() + weight * Examples(model, pass, tap, batch).distance(known), w);
    };
    const auto totals = cohort.map([&](const Client& client) {
      Weights& own = client.keep("own", server.weights);
      own = client.train(own, {drawn_in});
      return totals_of(model, own, tap, client, leafwise::zeros(server.graph(), type));
    });
    // A class that the cohort lacks keeps its prototype.
    const Symbols fresh = totals.sum();
    known = leafwise::where(fresh["counts"] > 0, fresh, known);
  };
  return {.name = "fed_proto",
          .round = round,
          .evaluate = kept_by_client("own"),
          .allows_local = false};
}

BaselineDef fed_proto_def() {
  return {
      .declaration = {"fed_proto",
                      "The sum of its representations of each class. It trains a model of its own, "
                      "with a loss that draws them to the means of all clients (Tan et al. 2022)",
                      {declared::number("prototype_weight", 1),
                       declared::text("representation").or_absent()}},
      .make =
          [](const declared::Values& v) {
            return fed_proto(v.number("prototype_weight"),
                             v.has("representation") ? v.text("representation") : "");
          },
      .keeps_client_state = true,
      .has_shared_model = false,
      .has_weighting = false,
      .has_server_optimizer = false};
}

}  // namespace hansa::algorithm
