#include "hansa/aggregators/measurements.h"

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/parts.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::map_local;

struct Gathered {
  std::vector<NamedExpr> fields;
  /// That of the struct that all the fields came from, if there is just one.
  StructTag tag{};
};

void add_fields(const Traced& given, std::string_view what, Gathered& gathered) {
  if (given.type() == Type()) return;
  const Traced fields = given.type().is_struct() ? federated_zip(given) : given;
  const Type& type = fields.type();
  if (!type.is_at(kServer) || !type.member().is_struct() ||
      std::ranges::any_of(type.member().fields(), &std::string::empty, &Field::name)) {
    throw TypeError("{} must be a struct with names at the server, but are {}", what, type);
  }
  if (type.member().size() == 0) return;
  std::vector<NamedExpr>& all = gathered.fields;
  gathered.tag = all.empty() ? type.member().tag() : StructTag{};
  for (const Field& field : type.member().fields()) {
    const auto found = std::ranges::find(all, field.name, &NamedExpr::name);
    if (found == all.end()) {
      all.push_back({field.name, fields[field.name].expr()});
    } else {
      *found = {field.name, fields[field.name].expr()};
    }
  }
}

Traced norms_of_clients(const Traced& values, const std::optional<Traced>& weights) {
  const Type& type = values.type().member();
  internal::check_floating(type, "the value to measure");
  if (type.leaf_count() == 0) throw TypeError("the value to measure has no tensor: {}", type);
  const auto moments = [](const Symbols& value, const Symbol& given_weight) {
    const Symbol norm = cast(internal::l2_norm(value), DType::kFloat64);
    const Symbol weight = cast(given_weight, DType::kFloat64);
    return Symbols::tuple({weight, square(weight), weight * norm, weight * square(norm)});
  };
  const auto summarize = [](const Symbols& sums) {
    const Symbol mean = divide_no_nan(sums[2], sums[0]);
    const Symbol spread = maximum(divide_no_nan(sums[3], sums[0]) - square(mean), 0);
    // Bessel's correction, for reliability weights.
    const Symbol variance = spread * divide_no_nan(square(sums[0]), square(sums[0]) - sums[1]);
    return Symbols{{"average_client_norm", cast(mean, DType::kFloat32)},
                   {"std_dev_client_norm", cast(sqrt(variance), DType::kFloat32)}};
  };
  const Traced each =
      map_local({values, weights ? *weights : federated_value(1.0F, kClients)}, moments);
  return map_local({federated_sum(each)}, summarize);
}

Traced extent_of_result(const Traced& result) {
  return map_local({result}, [](const Symbols& update) {
    return Symbols{{"server_update_max", internal::largest(update, DType::kFloat32)},
                   {"server_update_norm", internal::l2_norm(update)},
                   {"server_update_min", internal::smallest(update, DType::kFloat32)}};
  });
}

}  // namespace

Factory add_measurements(const Factory& inner_factory, const Measurers& measurers) {
  if (!measurers.of_clients && !measurers.of_result)
    throw ValueError("expected a function that measures the clients' values or the result");
  return internal::around(inner_factory, [=](const Type& type, const std::optional<Type>& weight) {
    const AggregationProcess inner = inner_factory.create(type, weight);
    return internal::make_process(inner, type, weight, [&](const internal::Round& round) {
      const Traced output = round.forward(inner, round.state, round.value);
      Gathered all;
      add_fields(output["measurements"], "the inner aggregator's measurements", all);
      if (measurers.of_clients)
        add_fields(measurers.of_clients(round.value, round.weight), "the clients' measurements",
                   all);
      if (measurers.of_result)
        add_fields(measurers.of_result(output["result"]), "the result's measurements", all);
      return measured_output(output["state"], output["result"],
                             all.fields.empty()
                                 ? nothing_at_server()
                                 : federated_zip(Expr::structure(all.fields, all.tag)));
    });
  });
}

Factory add_debug_measurements(const Factory& inner) {
  return add_measurements(inner, {norms_of_clients, extent_of_result});
}

AggregatorDef measure_def() {
  return {.declaration = {"measure",
                          "Adds the mean and spread of the updates' norms, and the norm and "
                          "extremes of the result"},
          .default_inner = "mean",
          .make = [](const declared::Values&, const Factory& inner) {
            return add_debug_measurements(inner);
          }};
}

}  // namespace hansa::aggregators
