#include "hansa/learning/kmeans.h"

#include "hansa/language/federated.h"
#include "hansa/learning/compute.h"
#include "hansa/learning/training_checks.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

/// A row for each point and a column for each centroid. Expanding the square would be faster, but
/// would lose all precision for data far from the origin.
Symbol squared_distances(const Symbol& centroids, const Symbol& points) {
  const int64_t width = centroids.shape().slice(1).elements();
  const Symbol rows = reshape(cast(points, DType::kFloat32), {-1, 1, width});
  return reduce_sum(square(rows - reshape(centroids, {1, -1, width})), {2});
}

Symbols means_of(const Symbols& totals) {
  return {{"loss", totals["loss"] / cast(totals["examples"], DType::kFloat64)},
          {"examples", totals["examples"]}};
}

/// `(<centroids,E*> -> <update=<sums,counts>,totals=<loss,examples>,rejected=bool>)`
Computation assign_points(const Type& centroids_type, const Type& element) {
  const int64_t clusters = centroids_type.shape()[0];
  const Type progress = Type::structure({{"sums", centroids_type},
                                         {"counts", Type::tensor(DType::kInt64, {clusters})},
                                         {"loss", DType::kFloat64}});
  const auto add_points = [&](const Symbols& centroids, const Symbols& now, const Symbols& batch) {
    const Symbol points = reshape(cast(batch.is_struct() ? batch[0] : batch, DType::kFloat32),
                                  centroids_type.shape().with_dim(0, kUnknown).to_vector());
    const Symbol distances = squared_distances(centroids, points);
    const Symbol nearest = argmax(-distances, 1);
    const GraphBuilder& graph = points.graph();
    const auto by_cluster = [&](const Symbol& values) {
      return graph.apply("UnsortedSegmentSum",
                         {values, nearest, graph.constant(Tensor::scalar(clusters))});
    };
    return leafwise::add(now,
                         {{"sums", by_cluster(points)},
                          {"counts", by_cluster(cast(ones_like(nearest), DType::kInt64))},
                          {"loss", reduce_sum(cast(reduce_min(distances, {1}), DType::kFloat64))}});
  };
  const Computation step =
      local_computation(Type::tuple({centroids_type, progress, element}), add_points);
  const Computation begin = local_computation(
      [&](const GraphBuilder& graph) { return leafwise::zeros(graph, progress); });
  const Computation end = local_computation(progress, [](const Symbols& all) {
    const Symbol accepted = leafwise::all_finite(all["loss"].symbol().graph(), all);
    const Symbols kept = leafwise::zero_unless(accepted, all);
    return Symbols{
        {"update", Symbols::tuple({kept["sums"], cast(kept["counts"], DType::kFloat32)})},
        {"totals", {{"loss", kept["loss"]}, {"examples", reduce_sum(kept["counts"])}}},
        {"rejected", logical_not(accepted)}};
  });
  const auto pass = [&](const Traced& centroids, const Traced& data) {
    const auto bound = [&](const Traced& now, const Traced& batch) {
      return step(centroids, now, batch);
    };
    return end(sequence_reduce(data, begin(),
                               federated_computation(Type::tuple({progress, element}), bound)));
  };
  return federated_computation(Type::tuple({centroids_type, Type::sequence(element)}), pass,
                               "assign");
}

ClientWorkProcess client_work(const Type& centroids_type, const Type& element,
                              ClientReport report) {
  const Computation assign = assign_points(centroids_type, element);
  const auto next = [&](const Traced& state, const Traced& centroids, const Traced& data) {
    const Traced work = federated_map(assign, Traced::tuple({centroids, data}));
    const Traced result = compute({work["update"]}, [](const Symbols& in) {
      return Symbols{{"update", in[0]}, {"update_weight", Symbols()}};
    });
    if (report == ClientReport::kNothing) {
      const Traced count =
          compute({federated_sum(work["totals"]["examples"])}, [](const Symbols& in) {
            return Symbols{{"num_examples", cast(in[0], DType::kFloat32)}};
          });
      return measured_output(state, result, count);
    }
    const Traced metrics = compute({federated_sum(work["totals"])}, [](const Symbols& in) {
      return Symbols{{"train", means_of(in[0])}};
    });
    const Traced reports = compute({work["rejected"], work["totals"]}, [&](const Symbols& in) {
      const Symbols flag = {{"rejected", in[0]}};
      return report == ClientReport::kMetrics
                 ? leafwise::with_field(flag, "metrics", means_of(in[1]))
                 : flag;
    });
    return Traced{
        {"state", state}, {"result", result}, {"measurements", metrics}, {"clients", reports}};
  };
  return {stateless_initialize(),
          federated_computation({{"state", at_server(Type())},
                                 {"centroids", at_clients(centroids_type)},
                                 {"client_data", at_clients(Type::sequence(element))}},
                                next, "work")};
}

FinalizerProcess running_means(const Type& centroids_type, const Type& counts_type, bool flags) {
  const auto step = [&](const Symbols& in) {
    const Symbol old = in[1];
    std::vector<int64_t> column(old.shape().rank(), 1);
    column[0] = old.shape()[0];
    // An aggregator with noise may give a count below zero.
    const Symbol counts = maximum(in[2][1], 0);
    const Symbol weights = in[0] + counts;
    const Symbol moved =
        reshape(in[0] / weights, column) * old + in[2][0] / reshape(weights, column);
    const Symbols fresh = {{"state", weights},
                           {"result", where(reshape(counts > 0, column), moved, old)}};
    const Symbol accepted = leafwise::all_finite(old.graph(), Symbols::tuple({in[2], fresh}));
    return leafwise::with_field(
        leafwise::where(accepted, fresh, {{"state", in[0]}, {"result", old}}), "measurements",
        flags ? Symbols{{"update_non_finite", cast(logical_not(accepted), DType::kInt32)}}
              : Symbols());
  };
  const auto next = [&](const Traced& weights, const Traced& centroids, const Traced& update) {
    const Traced output = compute({weights, centroids, update}, step);
    return measured_output(output["state"], output["result"], output["measurements"]);
  };
  return {at_server_from(
              [&](const GraphBuilder& graph) { return zeros(graph, counts_type.spec()) + 1; }),
          federated_computation({{"state", at_server(counts_type)},
                                 {"centroids", at_server(centroids_type)},
                                 {"update", at_server(Type::tuple({centroids_type, counts_type}))}},
                                next)};
}

}  // namespace

Symbol nearest_centroids(const Symbol& centroids, const Symbol& points) {
  return argmax(-squared_distances(centroids, points), 1);
}

LearningProcess build_fed_kmeans(int64_t clusters, const Shape& point,
                                 const KMeansOptions& options) {
  if (clusters < 1) throw ValueError("expected at least one cluster, got {}", clusters);
  if (point.elements() < 1)
    throw ValueError("a point needs a known shape with at least one element, got {}", point);
  if (options.aggregator.weighted)
    throw TypeError("k-means needs an unweighted aggregator, such as a sum");
  if (options.batch && (*options.batch)[0].shape() != Shape{kUnknown}.concat(point))
    throw TypeError("{} does not start with a batch of points of shape {}", *options.batch, point);
  const Shape shape = Shape{clusters}.concat(point);
  check_tensor_size(DType::kFloat32, shape);
  const Type centroids = Type::tensor(DType::kFloat32, shape);
  const Type counts = Type::tensor(DType::kFloat32, {clusters});

  const Computation first = local_computation([&](const GraphBuilder& graph) {
    if (!options.seed) return random_normal(shape_constant(graph, shape));
    const Tensor seed = Tensor::vector<int64_t>({(*options.seed)[0], (*options.seed)[1]});
    return graph.apply("StatelessRandomNormal",
                       {shape_constant(graph, shape), graph.constant(seed)},
                       {{"dtype", DType::kFloat32}});
  });
  const AggregationProcess sum = options.aggregator.create(Type::tuple({centroids, counts}));
  if (internal::is_private(options.aggregator, sum))
    internal::refuse_privacy("kmeans",
                             "it needs sums, not means, and its counts would bypass the noise");
  return compose_learning_process(
      first, options.distributor ? *options.distributor : build_broadcast_process(centroids),
      client_work(centroids, options.batch.value_or(Type::tensor(DType::kFloat32, point)),
                  options.report),
      sum, running_means(centroids, counts, options.report != ClientReport::kNothing));
}

}  // namespace hansa::learning
