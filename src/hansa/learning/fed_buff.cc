#include "hansa/learning/fed_buff.h"

#include <cmath>
#include <set>
#include <unordered_set>

#include "hansa/base/interrupt.h"
#include "hansa/base/random.h"
#include "hansa/language/federated.h"
#include "hansa/learning/baselines.h"
#include "hansa/learning/checks.h"
#include "hansa/learning/compute.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/math.h"

namespace hansa::learning {
namespace {

constexpr int64_t kNoVersion = -1;

ClientWorkProcess stale_work(const Model& model, const TrainingOptions& options, double exponent) {
  algorithm::Definition definition = algorithm::fed_avg();
  definition.name = "fed_buff";
  definition.never_private = "fast clients take part more often than the accountant allows for";
  const ClientWorkProcess fresh = build_client_work(model, definition, options);
  const Subset statistics = assign_roles(model, options.roles).statistics;
  std::vector<Field> parameter = fresh.next.type().parameter()->fields();
  parameter[2].type = at_clients(Type::structure({{"weights", model.weights},
                                                  {"staleness", DType::kInt32},
                                                  {"batches", Type::sequence(model.batch)}}));
  const auto next = [&](const Traced& argument) {
    const Traced data = argument["client_data"];
    Traced start = data["weights"];
    if (!statistics.empty()) {
      start = compute({start, argument["weights"]["non_trainable"]}, [&](const Symbols& in) {
        return leafwise::with_field(
            in[0], "non_trainable",
            statistics.replace(in[0]["non_trainable"], statistics.of(in[1])));
      });
    }
    std::vector<Traced> inputs = {argument["state"], start, data["batches"]};
    if (fresh.initial_client_state) inputs.push_back(argument["client_state"]);
    const Traced work = fresh.next.call(inputs);
    const Traced discounted = compute({work["result"], data["staleness"]}, [&](const Symbols& in) {
      const Symbol factor = pow(1 + cast(in[1], DType::kFloat32), -exponent);
      return leafwise::with_field(in[0], "update", leafwise::scale(in[0]["update"], factor));
    });
    std::vector<NamedTraced> output;
    for (const Field& field : work.type().fields())
      output.push_back({field.name, field.name == "result" ? discounted : work[field.name]});
    return Traced::structure(output);
  };
  ClientWorkProcess process = fresh;
  process.next = federated_computation(Type::structure(parameter), next, "work");
  return process;
}

}  // namespace

LearningProcess build_fed_buff(const Model& model, const TrainingOptions& options,
                               double staleness_exponent) {
  check_non_negative("staleness_exponent", staleness_exponent);
  if (options.distributor)
    throw ValueError("FedBuff cannot use a distributor, since each client brings its own weights");
  return compose_training(model, stale_work(model, options, staleness_exponent), options);
}

std::vector<size_t> Buffer::clients() const {
  std::vector<size_t> numbers;
  numbers.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals) numbers.push_back(arrival.client);
  return numbers;
}

Value Buffer::client_data(const Value& batches) const {
  if (batches.client_ids().size() != arrivals.size()) {
    throw ValueError("the buffer has {} clients, but there are batches for {}", arrivals.size(),
                     batches.size());
  }
  return Value::clients(
      batches.client_ids(),
      [all = arrivals, batches](size_t position) {
        return Value::structure({{"weights", all[position].weights},
                                 {"staleness", all[position].staleness},
                                 {"batches", batches.client(position)}});
      },
      batches.client_costs());
}

FedBuffSchedule::FedBuffSchedule(size_t population, const FedBuffOptions& options)
    : population_(population), options_(options) {
  for (const auto& [name, count] :
       {std::pair{"concurrency", options.concurrency}, {"buffer_size", options.buffer_size}}) {
    if (count < 1 || count > population) {
      throw ValueError("{}: expected from 1 to {}, the number of clients, got {}", name, population,
                       count);
    }
  }
  if (options.max_staleness.value_or(0) < 0)
    throw ValueError("max_staleness: expected at least 0, got {}", *options.max_staleness);
}

Buffer FedBuffSchedule::next(const Value& weights, const Trips& trips) {
  Buffer buffer;
  std::unordered_set<size_t> busy;
  for (const auto& [end, flight] : flights_) busy.insert(flight.client);
  versions_[round_] = weights;

  const auto send_one = [&] {
    Random random(derive_key(derive_key(options_.seed, "trip"), trips_));
    size_t client = random.below(population_);
    while (!busy.insert(client).second) client = random.below(population_);
    const Trip trip = trips(client, trips_);
    if (trip.seconds < 0 || !std::isfinite(seconds_ + trip.seconds))
      throw ValueError("a client's trip cannot take {} seconds", trip.seconds);
    flights_[{seconds_ + trip.seconds, trips_++}] = {
        client, trip.reports ? std::optional(round_) : std::nullopt};
    ++buffer.sent;
  };
  const auto patience = static_cast<int64_t>(100 * (options_.concurrency + options_.buffer_size));
  while (buffer.arrivals.size() < options_.buffer_size && buffer.lost < patience) {
    check_interruption();
    // Trips that end together all end before any starts, so that clients of one speed stay in step.
    if (flights_.empty() || flights_.begin()->first.first > seconds_) {
      while (flights_.size() < options_.concurrency && busy.size() < population_) send_one();
    }
    const auto ended = flights_.extract(flights_.begin());
    seconds_ = ended.key().first;
    const auto [client, version] = ended.mapped();
    if (version) {
      buffer.arrivals.push_back(
          {client, static_cast<int32_t>(round_ - *version), versions_.at(*version)});
    } else {
      busy.erase(client);
      ++buffer.lost;
    }
  }
  ++round_;
  forget_unneeded_versions();
  return buffer;
}

void FedBuffSchedule::forget_unneeded_versions() {
  std::set<int64_t> needed;
  for (auto& [end, flight] : flights_) {
    if (!flight.version) continue;
    if (options_.max_staleness && round_ - *flight.version > *options_.max_staleness) {
      flight.version.reset();
    } else {
      needed.insert(*flight.version);
    }
  }
  std::erase_if(versions_, [&](const auto& entry) { return !needed.contains(entry.first); });
}

Value FedBuffSchedule::state() const {
  std::vector<double> ends;
  std::vector<int64_t> flights;
  for (const auto& [end, flight] : flights_) {
    ends.push_back(end.first);
    flights.insert(flights.end(), {end.second, static_cast<int64_t>(flight.client),
                                   flight.version.value_or(kNoVersion)});
  }
  std::vector<Value> versions;
  for (const auto& [round, weights] : versions_)
    versions.push_back(Value::structure({{"round", round}, {"weights", weights}}));
  return Value::structure({{"round", round_},
                           {"trips", trips_},
                           {"seconds", seconds_},
                           {"ends", Tensor::vector(ends)},
                           {"flights", Tensor::of({std::ssize(ends), 3}, flights)},
                           {"versions", Value::tuple(std::move(versions))}});
}

void FedBuffSchedule::restore(const Value& state, const Type& weights) {
  FedBuffSchedule next(population_, options_);
  next.round_ = state["round"].item<int64_t>();
  next.trips_ = state["trips"].item<int64_t>();
  next.seconds_ = state["seconds"].item<double>();
  for (size_t index = 0; index < state["versions"].size(); ++index) {
    const Value& version = state["versions"][index];
    next.versions_[version["round"].item<int64_t>()] =
        unflatten(flatten(version["weights"], weights), weights);
  }
  const std::span<const double> ends = state["ends"].tensor().values<double>();
  const std::span<const int64_t> flights = state["flights"].tensor().values<int64_t>();
  bool fits = flights.size() == 3 * ends.size() && next.round_ >= 0 && next.trips_ >= 0;
  for (size_t index = 0; fits && index < ends.size(); ++index) {
    const int64_t number = flights[3 * index];
    const auto client = static_cast<size_t>(flights[3 * index + 1]);
    const int64_t version = flights[3 * index + 2];
    fits = ends[index] >= next.seconds_ && number < next.trips_ && client < population_ &&
           (version == kNoVersion || next.versions_.contains(version));
    next.flights_[{ends[index], number}] = {
        client, version == kNoVersion ? std::nullopt : std::optional(version)};
  }
  if (!fits) throw ValueError("this is not the state of a schedule for {} clients", population_);
  *this = std::move(next);
}

}  // namespace hansa::learning
