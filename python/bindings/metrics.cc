// Pooled metrics: the built-in ones, and those that Python has traced into computations.
#include "bindings/learning.h"

#include "hansa/learning/pooled_metrics.h"
#include "hansa/local/leafwise.h"

namespace hansa::python {
namespace {

using namespace learning;

/// `totals` is `(<outputs,labels> -> T)` for one batch, and `finalize` takes the sum of those.
PooledMetrics traced_metrics(const Computation& totals, const Computation& finalize) {
  return {totals.type().result(),
          [=](const Symbols& before, const Symbols& outputs, const Symbols& labels) {
            return leafwise::add(before, splice(totals, Symbols::tuple({outputs, labels}),
                                                outputs.leaves().at(0).graph()));
          },
          [=](const Symbols& sums) { return splice(finalize, sums, sums.leaves().at(0).graph()); }};
}

}  // namespace

void bind_metrics(nb::module_& m) {
  nb::class_<PooledMetrics>(m, "PooledMetrics")
      .def_prop_ro("totals", [](const PooledMetrics& metrics) { return metrics.totals; })
      .def("count",
           [](const PooledMetrics& metrics, const std::vector<Symbol>& totals,
              const Symbol& outputs, const Symbol& labels) {
             return metrics.count(Symbols::from_leaves(totals, metrics.totals), outputs, labels)
                 .leaves();
           })
      .def("finalize", [](const PooledMetrics& metrics, const std::vector<Symbol>& totals) {
        return metrics.finalize(Symbols::from_leaves(totals, metrics.totals)).leaves();
      });
  m.def("check_name", check_classification_metric);
  m.def("classification_metric_names", classification_metric_names);
  m.def(
      "classification_metrics",
      [](const std::vector<std::string>& names, const Type& outputs, const Type& labels,
         std::optional<bool> probabilities, std::optional<double> threshold,
         std::optional<int64_t> ignored, std::optional<int> class_axis, bool micro) {
        return classification_metrics(names, outputs, labels,
                                      {probabilities, threshold, ignored, class_axis, micro});
      },
      "names"_a, "outputs"_a, "labels"_a, "probabilities"_a.none(), "threshold"_a.none(),
      "ignored"_a.none(), "class_axis"_a.none(), "micro"_a);
  m.def("renamed", [](PooledMetrics metrics, const std::vector<std::string>& names) {
    metrics.finalize = [names, finalize = metrics.finalize](const Symbols& totals) {
      std::vector<NamedSymbols> values = finalize(totals).fields();
      for (size_t index = 0; index < values.size(); ++index) values[index].name = names.at(index);
      return Symbols::structure(std::move(values));
    };
    return metrics;
  });
  m.def("traced_metrics", traced_metrics);
  m.def("outputs_and_labels", outputs_and_labels);
  m.def("with_metrics", with_metrics);
}

}  // namespace hansa::python
