// Private aggregators, samplers and accountants, and the statistics of `hansa.analytics`.
#include "bindings/common.h"
#include "hansa/analytics/analytics.h"
#include "hansa/privacy/accountant.h"
#include "hansa/privacy/aggregators.h"
#include "hansa/privacy/sampling.h"

namespace hansa::python {

using OptionalCount = std::optional<int64_t>;
using OptionalSeed = std::optional<uint64_t>;

void bind_privacy(nb::module_& module) {
  using namespace privacy;
  nb::class_<NoiseOptions>(module, "NoiseOptions")
      .def(nb::init<double, double, OptionalSeed, aggregators::Factory>(), "noise_multiplier"_a,
           "clients_per_round"_a, "seed"_a.none(), "record_sum"_a);
  nb::class_<AdaptiveClip>(module, "AdaptiveClip")
      .def(nb::init<double, double, double, std::optional<double>>(), "initial_clip"_a,
           "target_quantile"_a, "learning_rate"_a, "count_stddev"_a.none());
  module.def("gaussian_fixed", gaussian_fixed);
  module.def("gaussian_adaptive", gaussian_adaptive);
  module.def("tree_aggregation", tree_aggregation);
  module.def("dp_aggregator", dp_aggregator);

  nb::enum_<Accounting>(module, "Accounting")
      .value("rdp", Accounting::kRdp)
      .value("pld", Accounting::kPld);
  nb::enum_<Protocol>(module, "Protocol")
      .value("poisson", Protocol::kPoisson)
      .value("cyclic", Protocol::kCyclic)
      .value("tree", Protocol::kTree);
  nb::class_<Mechanism>(module, "Mechanism").def(nb::init<double, int64_t, int64_t, Protocol>());
  // It keeps the GIL, which guards its tables.
  nb::class_<Accountant>(module, "Accountant")
      .def(nb::init<const Mechanism&, double, Accounting>())
      .def("epsilon", &Accountant::epsilon);
  module.def("noise_multiplier_for", noise_multiplier_for, nb::call_guard<Running>());
  module.def("gaussian_stddev", gaussian_stddev);

  module.def("sample_poisson", sample_poisson, "population"_a, "expected"_a, "round"_a,
             "seed"_a.none());
  nb::class_<CyclicSampler>(module, "CyclicSampler")
      .def(nb::init<size_t, size_t, uint64_t>())
      .def("__call__", &CyclicSampler::operator());
}

void bind_analytics(nb::module_& module) {
  using namespace analytics;
  nb::class_<Contribution>(module, "Contribution")
      .def(nb::init<OptionalCount, double, OptionalSeed>(), "max_per_client"_a.none(),
           "noise_multiplier"_a, "seed"_a = nb::none());
  nb::class_<Bins>(module, "Bins").def(nb::init<double, double, int64_t>());
  nb::class_<HeavyHittersOptions>(module, "HeavyHittersOptions")
      .def(nb::init<int64_t, int64_t, bool, int64_t, OptionalCount, OptionalCount, int64_t,
                    uint64_t, double>(),
           "capacity"_a, "string_max_bytes"_a, "multi_contribution"_a, "k_anonymity"_a,
           "max_heavy_hitters"_a.none(), "secure_sum_bitwidth"_a.none(), "repetitions"_a,
           "hash_seed"_a, "threshold_delta"_a);
  module.def("histogram", build_histogram);
  module.def("quantiles", build_quantiles);
  module.def("count_distinct", build_count_distinct);
  module.def("heavy_hitters", build_heavy_hitters);
  module.def("client_hyperloglog", build_client_hyperloglog);
  module.def("secure_register_max", build_secure_register_max);
  module.def("hyperloglog", build_hyperloglog);
}

}  // namespace hansa::python
