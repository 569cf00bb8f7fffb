#include "hansa/learning/fed_buff.h"
#include "hansa/program/algorithms/algorithms.h"
#include "hansa/run/model_algorithm.h"
#include "hansa/run/running_process.h"

namespace hansa::program {
namespace {

struct Settings {
  std::optional<size_t> concurrency;
  std::optional<size_t> buffer_size;
  std::optional<int64_t> max_staleness;
  double staleness_exponent = 0.5;
};

class FedBuff : public ModelAlgorithm {
 public:
  FedBuff(const Setup& setup, const Settings& settings)
      : ModelAlgorithm(setup),
        schedule_(setup.data.train->size(), {settings.concurrency.value_or(setup.cohort_size),
                                             settings.buffer_size.value_or(setup.cohort_size),
                                             settings.max_staleness, setup.seed}),
        process_(setup,
                 learning::build_fed_buff(model_, setup.options, settings.staleness_exponent)),
        workload_(setup.workload()) {}

  RoundResult train(int64_t round, const CallOptions& call) override {
    learning::FedBuffSchedule schedule = schedule_;
    const learning::Buffer buffer =
        schedule.next(model_weights(), [&](size_t client, int64_t number) {
          const Attempt attempt = simulate_client(setup_.simulate, setup_.seed, number,
                                                  *setup_.data.train, client, workload_);
          return learning::Trip{attempt.seconds, attempt.outcome == Attempt::Outcome::kReports};
        });
    std::optional<double> staleness;
    for (const learning::Buffer::Arrival& arrival : buffer.arrivals) {
      staleness =
          staleness.value_or(0) + arrival.staleness / static_cast<double>(buffer.arrivals.size());
    }
    const Metrics metrics = {{{"clients", buffer.arrivals.size()},
                              {"dropped", buffer.lost},
                              {"virtual_seconds", schedule.seconds() - schedule_.seconds()},
                              {"staleness", staleness}}};

    RoundResult result =
        process_.next(buffer.client_data(setup_.batches(buffer.clients(), round)), metrics, call);
    schedule_ = std::move(schedule);
    // The weights go down when a client is sent off, which is outside the call.
    if (call.traffic != nullptr) call.traffic->down = buffer.sent * bytes_of(model_.weights);
    return result;
  }

  Value state() const override {
    return Value::structure({{"process", process_.state()}, {"schedule", schedule_.state()}});
  }
  void restore(const Value& state) override {
    process_.restore(state["process"]);
    schedule_.restore(state["schedule"], model_.weights);
  }
  ClientStateStore* client_states() override { return process_.client_states(); }

 private:
  Value model_weights() const override { return process_.weights(); }
  void set_model_weights(const Value& weights) override { process_.set_weights(weights); }

  learning::FedBuffSchedule schedule_;
  RunningProcess process_;
  const Workload workload_;
};

AlgorithmMaker read_fed_buff(const Setting& train) {
  if (const Setting* sampling = train.find("sampling"); sampling && sampling->text() != "uniform")
    sampling->fail("fed_buff gives each free place to a uniformly random client; remove this key");
  Settings settings;
  if (const Setting* count = train.find("concurrency")) settings.concurrency = count->integer(1);
  if (const Setting* count = train.find("buffer_size")) settings.buffer_size = count->integer(1);
  if (const Setting* most = train.find("max_staleness")) settings.max_staleness = most->integer(0);
  const Setting exponent = train.get("staleness_exponent", settings.staleness_exponent);
  settings.staleness_exponent = exponent.number();
  if (exponent.number() < 0)
    exponent.fail(fmt::format("expected at least 0, got {}", exponent.number()));
  return [=](const Setup& setup) { return std::make_unique<FedBuff>(setup, settings); };
}

}  // namespace

AlgorithmDef fed_buff_def() {
  return {"fed_buff",
          {"concurrency", "buffer_size", "staleness_exponent", "max_staleness"},
          {.is_synchronous = false,
           .never_private = "fast clients take part more often than the accountant allows for"},
          read_fed_buff};
}

}  // namespace hansa::program
