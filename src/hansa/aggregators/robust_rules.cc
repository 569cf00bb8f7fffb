#include "hansa/aggregators/robust_rules.h"

#include <limits>

#include "hansa/aggregators/aggregator_defs.h"
#include "hansa/aggregators/parts.h"
#include "hansa/base/limits.h"
#include "hansa/local/leafwise.h"
#include "hansa/ops/arrays.h"
#include "hansa/ops/math.h"

namespace hansa::aggregators {
namespace {

using internal::constant;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// What the server has, with a row for each client. There is at least one.
struct Cohort {
  /// A float32 or float64 matrix for each tensor of the value.
  std::vector<Symbol> matrices;
  /// Whether each client is used.
  Symbol used;
};

struct Rule {
  /// Stands for each element of a client who is left out.
  double filler;
  /// Gives a vector for each matrix.
  std::function<std::vector<Symbol>(const Cohort&)> combine;
};

Symbol count_of(const Symbol& flags) { return reduce_sum(cast(flags, DType::kInt32)); }

/// `trim` gives the number to drop from each end, for the number of clients used.
Rule middle_mean(const std::function<Symbol(const Symbol& used)>& trim) {
  return {kInfinity, [=](const Cohort& cohort) {
            const Symbol all = size_of(cohort.used);
            const Symbol used = count_of(cohort.used);
            const Symbol most = floor_divide(maximum(used - 1, 0), scalar_like(used, 2));
            const Symbol dropped = minimum(trim(used), most);
            // In falling order, those left out come first.
            const Symbol begin = stack({scalar_like(all, 0), all - used + dropped});
            const Symbol rest = all.graph().constant(Tensor::vector<int32_t>({-1, -1}));
            std::vector<Symbol> means;
            for (const Symbol& matrix : cohort.matrices) {
              const Symbol sorted = top_k(transpose(matrix, {1, 0}), all - dropped).values;
              means.push_back(reduce_mean(all.graph().apply("Slice", {sorted, begin, rest}), {1}));
            }
            return means;
          }};
}

/// Infinite to and from a client who is left out, and wherever float32 overflows.
Symbol squared_distances(const Cohort& cohort) {
  const Symbol far = constant(cohort.used, DType::kFloat64, kInfinity);
  const auto total = [&](const std::function<Symbol(const Symbol&)>& of) {
    Symbol sum = scalar_like(far, 0);
    for (const Symbol& matrix : cohort.matrices) sum = sum + cast(of(matrix), DType::kFloat64);
    return sum;
  };
  // Distances from inner products drown in rounding if the clients are far from the origin. So the
  // origin moves to the client of median length, which a minority cannot push far away.
  const Symbol lengths =
      total([](const Symbol& matrix) { return reduce_sum(square(matrix), {1}); });
  const Symbol half = floor_divide(count_of(cohort.used), constant(far, DType::kInt32, 2));
  const Symbol centre = gather(top_k(-where(cohort.used, lengths, far), half + 1).indices, half);
  const Symbol products = total([&](const Symbol& matrix) {
    const Symbol centred = matrix - gather(matrix, centre);
    return matmul(centred, centred, false, true);
  });
  const Symbol own = far.graph().apply("DiagPart", {products});
  const Symbol distances = expand_dims(own, 1) + own - 2 * products;
  const Symbol both_used = logical_and(expand_dims(cohort.used, 1), cohort.used);
  return where(logical_and(both_used, is_finite(distances)), maximum(distances, 0), far);
}

std::vector<Symbol> krum_of(const Cohort& cohort, double byzantine, double selected) {
  const Symbol used = count_of(cohort.used);
  // The nearest of all is the client itself, at no distance.
  const Symbol nearest =
      top_k(-squared_distances(cohort), maximum(used - (byzantine + 1), 0)).values;
  const Symbol best = top_k(reduce_sum(nearest, {1}), minimum(used, selected)).indices;
  const Symbol enough = used >= byzantine + std::max(byzantine + 3, selected);
  std::vector<Symbol> means;
  for (const Symbol& matrix : cohort.matrices)
    means.push_back(
        where(enough, reduce_mean(gather(matrix, best), {0}), scalar_like(matrix, kNaN)));
  return means;
}

/// One batch of all the elements, or none if there are none. They are flat tuples.
Symbols whole_batch(const Symbols& sequence) {
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  std::vector<Type> batch;
  for (const Type& leaf : sequence.type().element().leaves()) {
    dtypes.push_back(leaf.dtype());
    shapes.push_back(Shape{kUnknown}.concat(leaf.shape()));
    batch.push_back(Type::tensor(dtypes.back(), shapes.back()));
  }
  const GraphBuilder& graph = sequence.symbol().graph();
  return Symbols::sequence(graph.apply("BatchDatasetV2",
                                       {sequence, graph.constant(Tensor::scalar(limits::kClients)),
                                        graph.constant(Tensor::scalar(false))},
                                       {{"output_types", dtypes}, {"output_shapes", shapes}}),
                           Type::tuple(batch));
}

/// The value's tensors as vectors, and then whether the client is used.
Symbols entry_of(const Symbols& value, const Symbol& weight, double filler) {
  const Symbol used = logical_and(weight > 0, leafwise::all_finite(weight.graph(), value));
  std::vector<Symbols> entry;
  for (const Symbol& x : value.leaves())
    entry.emplace_back(where(used, internal::flattened(x), scalar_like(x, filler)));
  entry.emplace_back(used);
  return Symbols::tuple(entry);
}

Symbols result_of(const Rule& rule, const Symbols& batch, const Type& type) {
  Cohort cohort{batch.leaves()};
  cohort.used = cohort.matrices.back();
  cohort.matrices.pop_back();
  std::ranges::transform(cohort.matrices, cohort.matrices.begin(), internal::widened);
  std::vector<Symbol> leaves = cohort.matrices.empty() ? cohort.matrices : rule.combine(cohort);
  const std::vector<Type> wanted = type.leaves();
  for (size_t index = 0; index < leaves.size(); ++index)
    leaves[index] = reshape(leaves[index], wanted[index].shape().to_vector());
  return Symbols::tuple(
      {internal::cast_leaves(Symbols::from_leaves(leaves, type), type), count_of(cohort.used)});
}

Factory whole_cohort(const Rule& rule) {
  const auto make = [=](const Type& type, const std::optional<Type>& weight_type) {
    internal::check_floating(type, "a robust rule's value");
    internal::check_static(type, "a robust rule's value");
    internal::check_weight(*weight_type);
    const Computation of_nobody = local_computation([&](const GraphBuilder& graph) {
      return Symbols::tuple(
          {map_leaves(leafwise::zeros(graph, type), [](const Symbol& x) { return x + kNaN; }),
           zeros(graph, {DType::kInt32})});
    });
    const auto next = [&](const internal::Round& round) {
      const Traced entries = internal::map_local({round.value, *round.weight},
                                                 [&](const Symbols& value, const Symbol& weight) {
                                                   return entry_of(value, weight, rule.filler);
                                                 });
      const Traced batches =
          internal::map_local({Expr::call(Intrinsic::kCollect, entries.expr())}, whole_batch);
      const Computation combine = local_computation(
          Type::tuple({of_nobody.type().result(), batches.type().member().element()}),
          [&](const Symbols&, const Symbols& batch) { return result_of(rule, batch, type); });
      const Traced output = sequence_reduce(batches, of_nobody(), combine);
      return measured_output(round.state, output[0],
                             federated_zip(Traced::structure({{"used_count", output[1]}})));
    };
    return internal::make_process(internal::State(stateless_initialize()), type, weight_type, next);
  };
  return {.make = make, .weighted = true};
}

}  // namespace

Factory median() {
  return whole_cohort(middle_mean([](const Symbol& used) { return used; }));
}

Factory trimmed_mean(double fraction) {
  if (!(fraction >= 0 && fraction < 0.5))
    throw ValueError("the fraction to trim must be at least 0 and below 0.5, got {}", fraction);
  return whole_cohort(middle_mean([=](const Symbol& used) {
    // Without the allowance, 0.29 of 100 would be 28.
    return cast(cast(used, DType::kFloat64) * (fraction * (1 + 1e-12)), DType::kInt32);
  }));
}

Factory krum(int64_t byzantine, int64_t selected) {
  if (byzantine < 0 || selected < 1 || std::max(byzantine, selected) > limits::kClients) {
    throw ValueError("Krum withstands from 0 and selects from 1 to {} clients, got {} and {}",
                     limits::kClients, byzantine, selected);
  }
  return whole_cohort({0, [=](const Cohort& cohort) {
                         return krum_of(cohort, static_cast<double>(byzantine),
                                        static_cast<double>(selected));
                       }});
}

AggregatorDef median_def() {
  return {.declaration = {"median", "A [robust rule](#robust-rules): the median of each element"},
          .make = [](const declared::Values&, const Factory&) { return median(); },
          .is_robust_rule = true};
}

AggregatorDef trimmed_mean_def() {
  return {
      .declaration = {"trimmed_mean",
                      "The mean of each element without that fraction, rounded down, at each end",
                      {declared::number("fraction", 0.2)}},
      .make = [](const declared::Values& values,
                 const Factory&) { return trimmed_mean(values.number("fraction")); },
      .is_robust_rule = true};
}

AggregatorDef krum_def() {
  return {.declaration = {"krum",
                          "The mean of the `selected` updates that are closest to their neighbours",
                          {declared::integer("byzantine").within(0, limits::kClients),
                           declared::integer("selected", 1).within(1, limits::kClients)}},
          .make =
              [](const declared::Values& values, const Factory&) {
                return krum(values.integer("byzantine"), values.integer("selected"));
              },
          .is_robust_rule = true,
          .fewest_clients =
              [](const declared::Values& values) {
                const int64_t byzantine = values.integer("byzantine");
                return byzantine + std::max(byzantine + 3, values.integer("selected"));
              }};
}

}  // namespace hansa::aggregators
