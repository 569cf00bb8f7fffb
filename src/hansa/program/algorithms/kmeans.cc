#include <numeric>
#include <set>

#include "hansa/base/random.h"
#include "hansa/learning/kmeans.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/memory.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

using learning::ClientReport;

struct Settings {
  std::optional<int64_t> clusters;
  bool starts_from_examples = false;
};

Type centroids_type(const Setup& setup, std::optional<int64_t> clusters) {
  const data::Federation& data = setup.data;
  const Type& features = data.train->batch_type()[0];
  if (data.train->batch_type().size() > 2)
    throw ValueError("kmeans counts each example once, so it cannot use the data's weights");
  if (!features.is_tensor() || features.dtype() != DType::kFloat32)
    throw ValueError("kmeans needs features that are numbers, but they are {}", features);
  if (!clusters && data.classes.empty())
    throw ValueError("kmeans needs train.clusters, since the data has no classes to count");
  const Shape shape = features.shape().with_dim(0, clusters.value_or(std::ssize(data.classes)));
  with_context([&] { return setup.size_place; },
               [&] { check_tensor_size(DType::kFloat32, shape); });
  check_weights_fit(setup, bytes_of(Type::tensor(DType::kFloat32, shape)));
  return Type::tensor(DType::kFloat32, shape);
}

/// Each row becomes a different example of a random client, as far as there are enough.
Tensor with_examples(const Tensor& first, const data::ClientData& clients, uint64_t seed) {
  Tensor centroids = first.clone();
  const auto count = static_cast<size_t>(centroids.shape()[0]);
  Random random(derive_key(seed, "centroids"));
  std::set<std::pair<size_t, uint64_t>> taken;
  for (size_t tries = 0; taken.size() < count && tries < 100 * count; ++tries) {
    const size_t client = random.below(clients.size());
    data::Examples examples = clients.load(client);
    if (examples.rows.size() == 0) continue;
    const uint64_t row = random.below(examples.rows.size());
    examples.rows = examples.rows.rows(static_cast<int64_t>(row), 1);
    const Tensor point = read_all(*data::make_batches(examples, {}))[0][0];
    if (taken.emplace(client, row).second)
      copy_elements(point, 0, centroids, (taken.size() - 1) * point.size(), point.size());
  }
  return centroids;
}

class KMeans : public Algorithm {
 public:
  KMeans(const Setup& setup, const Settings& settings)
      : setup_(setup),
        centroids_(centroids_type(setup, settings.clusters)),
        // A batch's differences from all centroids should stay in the cache.
        batching_{.batch_size =
                      std::clamp<int64_t>((1 << 17) / centroids_.shape().elements(), 1, 256)},
        process_(setup, build(setup.options.report)),
        measuring_(build(ClientReport::kMetrics)),
        prediction_(local_computation(Type::tuple({centroids_, setup.data.train->batch_type()[0]}),
                                      learning::nearest_centroids)) {
    if (setup.simulate.shortens_work())
      throw ValueError(
          "kmeans takes no steps of training; remove simulate.partial_work and "
          "simulate.min_epochs");
    if (settings.starts_from_examples) {
      process_.set_weights(
          with_examples(process_.weights().tensor(), *setup.data.train, setup.seed));
    }
  }

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    return process_.next(data::cohort_batches(setup_.data.train, cohort.clients, batching_),
                         cohort.metrics, call);
  }

  std::vector<std::string> metric_names() const override { return {"loss"}; }

  /// A round's metrics are those of the centroids that it starts from.
  Evaluation evaluate(const data::ClientDataPtr& clients, bool per_client,
                      const CallOptions& call) override {
    std::vector<size_t> everyone(clients->size());
    std::iota(everyone.begin(), everyone.end(), size_t{0});
    const Value batches = data::cohort_batches(clients, std::move(everyone), batching_);
    const Value output =
        setup_.runtime.run(measuring_.next, Value::tuple({process_.state(), batches}), call);
    Evaluation result{means_of(output["metrics"]["client_work"]["train"])};
    for (size_t position = 0; per_client && position < batches.size(); ++position) {
      result.clients.push_back({"", batches.client_ids()[position],
                                measurements_of(output["clients"].client(position)["metrics"])});
    }
    return result;
  }

  Value weights() const override { return Value::structure({{"centroids", process_.weights()}}); }
  void set_weights(const Value& named) override {
    const Type wanted = Type::structure({{"centroids", centroids_}});
    if (type_of(named) != wanted)
      throw ValueError("expected the tensors {}, got {}", wanted, type_of(named));
    process_.set_weights(named[0]);
  }

  Value predict(const Value& x) override {
    const Tensor& features = x.tensor();
    const int64_t count = features.shape()[0];
    Tensor nearest(DType::kInt32, {count});
    for (int64_t first = 0; first < count; first += batching_.batch_size) {
      const Tensor batch = features.rows(first, std::min(batching_.batch_size, count - first));
      const Value part = setup_.runtime.run(prediction_, Value::tuple({process_.weights(), batch}));
      copy_elements(part.tensor(), 0, nearest, first, part.tensor().size());
    }
    return nearest;
  }
  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }

 private:
  learning::LearningProcess build(ClientReport report) const {
    return learning::build_fed_kmeans(centroids_.shape()[0], centroids_.shape().slice(1),
                                      {.batch = setup_.data.train->batch_type(), .report = report});
  }

  const Setup& setup_;
  const Type centroids_;
  const data::Batching batching_;
  RunningProcess process_;
  const learning::LearningProcess measuring_;
  const Computation prediction_;
};

AlgorithmMaker read_kmeans(const Setting& train) {
  for (const char* key : {"aggregator", "local", "frozen", "augment", "local_steps"}) {
    if (const Setting* entry = train.find(key))
      entry->fail("kmeans only sums each cluster's examples, once; remove this key");
  }
  Settings settings{.starts_from_examples =
                        train.get("initial_centroids", "normal").choice({"normal", "examples"}) ==
                        1};
  if (const Setting* clusters = train.find("clusters"))
    settings.clusters = clusters->integer(1, std::numeric_limits<int32_t>::max());
  return [=](const Setup& setup) { return std::make_unique<KMeans>(setup, settings); };
}

}  // namespace

AlgorithmDef kmeans_def() {
  return {"kmeans",
          {"clusters", "initial_centroids"},
          {.needs_model = false, .never_private = "its sums and counts would bypass the noise"},
          read_kmeans};
}

}  // namespace hansa::program
