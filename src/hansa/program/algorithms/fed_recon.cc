#include "hansa/learning/fed_recon.h"
#include "hansa/base/random.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/program/settings/optimizer_settings.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

struct Settings {
  learning::Optimizer optimizer;
  /// Its part after reconstruction is read once, as an evaluation does.
  learning::DatasetSplit split;
};

learning::LearningProcess make_process(const Setup& setup, const Settings& settings) {
  const data::Batching& batching = setup.work;
  if (batching.batch_size == 0 && settings.split.alternate) {
    throw ValueError(
        "fed_recon deals a client's batches out to two parts, so one full batch is too few; set a "
        "batch_size, or reconstruction.split = false");
  }
  if (setup.simulate.shortens_work()) {
    throw ValueError(
        "fed_recon counts its steps after it splits a client's batches, so they cannot be cut "
        "short; "
        "remove simulate.partial_work and simulate.min_epochs");
  }
  learning::DatasetSplit split = settings.split;
  split.epochs = batching.steps.value_or(batching.epochs);
  split.steps = batching.steps;
  return learning::build_fed_recon(
      *setup.model, setup.options,
      {settings.optimizer, learning::split_batches(setup.model->batch, split)});
}

learning::Subset global_tensors(const learning::Model& model, const learning::Model& global) {
  std::vector<bool> chosen;
  for (const std::string& name : model.weight_names)
    chosen.push_back(std::ranges::count(global.weight_names, name) > 0);
  return {model.weights, std::move(chosen)};
}

/// The server has no local tensors. Where all the model's are asked for, they are first values.
class FedRecon : public ModelAlgorithm {
 public:
  FedRecon(const Setup& setup, const Settings& settings)
      : ModelAlgorithm(setup),
        process_(setup, make_process(setup, settings)),
        global_(learning::global_part(model_, setup.options.roles)),
        tensors_(global_tensors(model_, global_)),
        select_(local_computation(model_.weights,
                                  [&](const Symbols& weights) {
                                    return Symbols::from_leaves(tensors_.of(weights).leaves(),
                                                                global_.weights);
                                  })),
        complete_(local_computation(global_.weights, [&](const Symbols& global) {
          return tensors_.replace(model_.initial_weights(global.leaves()[0].graph()), global);
        })) {
    const Computation pass = learning::reconstruct_and_evaluate(
        measured_, setup.options.roles,
        {settings.optimizer, learning::split_batches(model_.batch, settings.split)});
    evaluation_pass_ =
        federated_computation(Type::tuple({model_.weights, Type::sequence(model_.batch)}),
                              [&](const Traced& weights, const Traced& batches) {
                                return pass(select_(weights), batches);
                              });
    evaluation_batching_ = {.batch_size = setup.work.batch_size,
                            .shuffle_key = derive_key(setup.seed, "reconstruct")};
  }

  RoundResult train(int64_t round, const CallOptions& call) override {
    const Cohort cohort = setup_.draw(round);
    // Epochs and steps are counted after the split, so that no example is in both parts.
    const data::Batching& asked = setup_.work;
    const data::Batching once = {
        .batch_size = asked.batch_size,
        .shuffle_key = derive_key(derive_key(setup_.seed, "shuffle"), round),
        .augmentation = asked.augmentation};
    return process_.next(data::cohort_batches(setup_.data.train, cohort.clients, once),
                         cohort.metrics, call);
  }

  Value predict(const Value& /*features*/) override {
    throw ValueError(
        "a fed_recon model cannot predict by itself: its local tensors come from a client's "
        "labelled examples");
  }
  Value state() const override { return process_.state(); }
  void restore(const Value& state) override { process_.restore(state); }

 private:
  Value model_weights() const override {
    return setup_.runtime.run(complete_, process_.weights(), {.call_number = 0});
  }
  void set_model_weights(const Value& weights) override {
    process_.set_weights(setup_.runtime.run(select_, weights));
  }

  RunningProcess process_;
  const learning::Model global_;
  const learning::Subset tensors_;
  const Computation select_;
  const Computation complete_;
};

AlgorithmMaker read_fed_recon(const Setting& train) {
  if (train.find("local") == nullptr || train["local"].items().empty()) {
    train["algorithm"].fail(
        "fed_recon needs train.local, to name the layers or tensors that clients reconstruct");
  }
  const Setting table = train.get("reconstruction", Setting::Table());
  table.allow_keys({"optimizer", "epochs", "steps", "split"});
  Settings settings{read_unscheduled_optimizer(table.get("optimizer", Setting::Table()), 0.1),
                    {.alternate = table.get("split", true).boolean(),
                     .reconstruction_epochs = table.get("epochs", 1).integer(0)}};
  if (const Setting* steps = table.find("steps")) {
    if (settings.split.reconstruction_epochs != 1)
      steps->fail("reconstruction is by steps or by epochs; remove epochs");
    settings.split.reconstruction_steps = settings.split.reconstruction_epochs = steps->integer(0);
  }
  return [=](const Setup& setup) { return std::make_unique<FedRecon>(setup, settings); };
}

}  // namespace

AlgorithmDef fed_recon_def() {
  return {"fed_recon", {"reconstruction"}, {.keeps_local_tensors = false}, read_fed_recon};
}

}  // namespace hansa::program
