// The aggregators' factories: the declared ones, and those of TFF's that take other factories,
// processes or functions.
#include "bindings/declared.h"
#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/clipping.h"
#include "hansa/aggregators/encoded.h"
#include "hansa/aggregators/measurements.h"
#include "hansa/aggregators/presets.h"
#include "hansa/aggregators/sampling.h"
#include "hansa/aggregators/secure.h"
#include "hansa/aggregators/transforms.h"

namespace hansa::python {
namespace {

using aggregators::Factory;
using aggregators::Measurers;
using aggregators::NormBound;
using aggregators::PresetOptions;

template <Factory (*kMake)(const PresetOptions&)>
Factory preset(bool zeroing, bool clipping, bool weighted,
               const std::optional<std::function<Factory(Factory)>>& measure) {
  return kMake({zeroing, clipping, weighted, measure.value_or(nullptr)});
}

EstimationProcess estimate_quantile(double initial_estimate, double target_quantile,
                                    double learning_rate, double multiplier, double increment,
                                    const Factory& vote_sum) {
  return aggregators::quantile_estimation({.initial_estimate = initial_estimate,
                                           .target_quantile = target_quantile,
                                           .learning_rate = learning_rate,
                                           .multiplier = multiplier,
                                           .increment = increment,
                                           .vote_sum = vote_sum});
}

/// TFF's classes go without `checks_bounds`: what they make has messages in their terms.
Factory make_declared(const std::string& kind, const nb::dict& given, std::optional<Factory> inner,
                      bool checks_bounds) {
  const auto& def = declared::named(aggregators::aggregator_defs(), kind, "aggregator");
  if (inner && def.default_inner == nullptr)
    throw TypeError("{} wraps no other aggregator; leave out `inner`", kind);
  if (!inner && def.default_inner != nullptr)
    inner = make_declared(def.default_inner, nb::dict(), {}, true);
  const declared::Values values = values_of(def.declaration, given);
  if (checks_bounds) def.declaration.check_bounds(values);
  return def.make(values, inner.value_or(Factory()));
}

}  // namespace

void bind_aggregators(nb::module_& module) {
  nb::class_<Factory>(module, "Factory")
      .def("__init__",
           [](Factory* self,
              const std::function<AggregationProcess(Type, std::optional<Type>)>& make,
              bool weighted) {
             new (self) Factory{make, weighted};
           })
      .def("create", &Factory::create, "value"_a, "weight"_a.none())
      .def_ro("weighted", &Factory::weighted);
  const nb::class_<aggregators::Encoder> encoder(module, "Encoder");
  nb::enum_<aggregators::Norm>(module, "Norm")
      .value("L1", aggregators::Norm::kL1)
      .value("L2", aggregators::Norm::kL2)
      .value("MAXIMUM", aggregators::Norm::kMaximum);

  module.def("declared", make_declared, "kind"_a, "parameters"_a, "inner"_a.none() = nb::none(),
             "checks_bounds"_a = true);

  module.def("sum", aggregators::sum);
  module.def("flag_sum", aggregators::flag_sum);
  module.def("mean", [](const Factory& values, const Factory& weights, bool no_nan_division) {
    return aggregators::mean({values, weights, no_nan_division});
  });
  module.def("unweighted_mean", aggregators::unweighted_mean);
  module.def("mean_of_counted", aggregators::mean_of_counted);
  module.def("as_weighted", aggregators::as_weighted);
  module.def("without_weights", aggregators::without_weights);

  module.def("quantile_estimation", estimate_quantile);
  module.def("clipping", [](const NormBound& bound, const Factory& inner, const Factory& count) {
    return aggregators::clipping(bound, inner, count);
  });
  module.def("zeroing",
             [](const NormBound& bound, const Factory& inner, aggregators::Norm norm,
                const Factory& count) { return aggregators::zeroing(bound, inner, norm, count); });

  module.def("quantize", aggregators::quantize);
  module.def("discretize", aggregators::discretize);
  module.def("keep_top_k", aggregators::keep_top_k, "fraction"_a, "values"_a.none());
  module.def("encoded_sum", aggregators::encoded_sum);
  module.def("concatenated", aggregators::concatenated);
  module.def("discretized", aggregators::discretized);
  module.def("fourier_rotated", aggregators::fourier_rotated);

  module.def(
      "secure_sum",
      [](const aggregators::SecureBound& upper,
         const std::optional<aggregators::SecureBound>& lower, int bits,
         std::optional<int64_t> most_clients) {
        return aggregators::secure_sum(upper, lower, {bits, most_clients});
      },
      "upper"_a, "lower"_a.none(), "bits"_a, "most_clients"_a.none());
  module.def("secure_quantized_sum", aggregators::secure_quantized_sum);
  module.def("secure_modular_sum", aggregators::secure_modular_sum);

  module.def("federated_sample", aggregators::federated_sample, "value"_a, "size"_a,
             "left_out"_a.none() = nb::none());
  module.def("reservoir_sampling", aggregators::reservoir_sampling);

  module.def(
      "add_measurements",
      [](const Factory& inner, const std::optional<decltype(Measurers::of_clients)>& of_clients,
         const std::optional<decltype(Measurers::of_result)>& of_result) {
        return aggregators::add_measurements(
            inner, {of_clients.value_or(nullptr), of_result.value_or(nullptr)});
      },
      "inner"_a, "of_clients"_a.none(), "of_result"_a.none());

  for (const auto& [name, make] :
       {std::pair("robust_aggregator", &preset<aggregators::robust_aggregator>),
        std::pair("compression_aggregator", &preset<aggregators::compression_aggregator>),
        std::pair("secure_aggregator", &preset<aggregators::secure_aggregator>)}) {
    module.def(name, make, "zeroing"_a, "clipping"_a, "weighted"_a, "measure"_a.none());
  }
}

}  // namespace hansa::python
