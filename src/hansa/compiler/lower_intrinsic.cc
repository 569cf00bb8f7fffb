#include "hansa/compiler/lower_intrinsic.h"

#include "hansa/base/random.h"
#include "hansa/compiler/folds.h"
#include "hansa/local/arithmetic.h"

namespace hansa::compiler {
namespace {

using enum Intrinsic;
using Kind = Operation::Kind;
constexpr auto kServer = Placement::kServer;
constexpr auto kClients = Placement::kClients;

ValueIds neutral(Emitter& emitter, const Type& type, Intrinsic intrinsic) {
  const auto make = [&] { return internal::neutral_program(type, intrinsic); };
  return emitter.call(emitter.shared(fmt::format("neutral {} {}", intrinsic, type), make), {});
}

ValueIds take(std::span<const ValueId>& ids, const Type& type) {
  const auto first = ids.first(type.leaf_count());
  ids = ids.subspan(first.size());
  return {first.begin(), first.end()};
}

/// For each tensor of a secure sum's value, the scalar that bounds it.
void spread_bound(const Type& value, const Type& bound, std::span<const ValueId>& given,
                  ValueIds& spread) {
  if (bound.is_tensor()) {
    spread.insert(spread.end(), value.leaf_count(), take(given, bound)[0]);
    return;
  }
  for (size_t index = 0; index < bound.size(); ++index)
    spread_bound(value[index], bound[index], given, spread);
}

class Lowering {
 public:
  Lowering(Emitter& emitter, Intrinsic intrinsic, const Type& type,
           const std::vector<Operand>& operands, uint64_t site)
      : emitter_(emitter),
        intrinsic_(intrinsic),
        parameter_(*type.parameter()),
        result_(type.result()),
        operands_(operands),
        site_(site) {}

  ValueIds run() {
    if (intrinsic_ == kGenericPlus || intrinsic_ == kGenericMultiply ||
        intrinsic_ == kGenericDivide) {
      std::span<const ValueId> a = leaves(0);
      std::span<const ValueId> b = leaves(1);
      return arithmetic(parameter_[parameter_[0].is_assignable_from(parameter_[1]) ? 0 : 1], a, b);
    }
    // Nothing local can be made from a placed value, so one that is made in local code is unused.
    if (emitter_.is_local() && result_.is_federated()) return emitter_.make_values(result_);
    switch (intrinsic_) {
      case kEvalAtClients:
      case kEvalAtServer:
        return emitter_.at(result_.placement(), [&] { return apply(0, {}); });
      case kMap:
      case kMapAllEqual:
      case kApply:
        return emitter_.at(intrinsic_ == kMap ? kClients : kServer,
                           [&] { return apply(0, leaves(1)); });
      case kSum:
      case kMin:
      case kMax:
        return tree(leaves(0), parameter_.member());
      case kMean:
        return mean();
      case kWeightedMean:
        return weighted_mean();
      case kAggregate:
        return aggregate();
      case kSelect:
      case kSecureSelect:
        return select();
      case kSecureSum:
      case kSecureSumBitwidth:
      case kSecureModularSum:
        return secure_sum();
      case kCollect:
        return emitter_.emit(
            Aggregation{Aggregation::Kind::kCollect, intrinsic_, parameter_.member(), leaves(0)},
            result_);
      case kSequenceMap:
        return over_sequence(Kind::kMap, leaves(1), parameter_[1].element(),
                             [&](const ValueIds& item) { return apply(0, item); });
      case kSequenceReduce:
        return over_sequence(Kind::kReduce, concat({leaves(0), leaves(1)}),
                             *parameter_[2].parameter(),
                             [&](const ValueIds& pair) { return apply(2, pair); });
      case kSequenceSum:
        return sequence_sum();
      default:
        // Broadcast, value and zip change only the type.
        return all_leaves();
    }
  }

 private:
  using Body = std::function<ValueIds(const ValueIds&)>;

  const ValueIds& leaves(size_t operand) const { return operands_[operand].leaves; }

  ValueIds all_leaves() const {
    ValueIds all;
    for (const Operand& operand : operands_)
      all.insert(all.end(), operand.leaves.begin(), operand.leaves.end());
    return all;
  }

  ValueIds apply(size_t operand, const ValueIds& argument) const {
    return operands_[operand].function(argument, derive_key(site_, operand));
  }

  ValueIds combine(const Type& type, const ValueIds& pair) {
    return emitter_.call(
        emitter_.shared(fmt::format("combine {} {}", intrinsic_, type),
                        [&] { return internal::combine_program(type, intrinsic_); }),
        pair);
  }

  ValueIds scale(const Type& type, const ValueIds& value, std::string_view op, DType dtype,
                 const ValueIds& scalar) {
    const auto make = [&] { return internal::scale_program(type, dtype, op); };
    return emitter_.call(emitter_.shared(fmt::format("{} {} by {}", op, type, dtype), make),
                         concat({value, scalar}));
  }

  ValueIds arithmetic(const Type& type, std::span<const ValueId>& a, std::span<const ValueId>& b) {
    if (type.is_struct() && !type.is_local()) {
      ValueIds all;
      for (const Field& field : type.fields())
        std::ranges::copy(arithmetic(field.type, a, b), std::back_inserter(all));
      return all;
    }
    const ValueIds pair = concat({take(a, type), take(b, type)});
    if (!type.is_federated()) return combine(type, pair);
    if (emitter_.is_local()) return emitter_.make_values(type);
    return emitter_.at(is_per_client(type) ? kClients : kServer,
                       [&] { return combine(type.member(), pair); });
  }

  ValueIds tree(const ValueIds& values, const Type& type, Body body = {}) {
    if (!body) body = [&](const ValueIds& pair) { return combine(type, pair); };
    Aggregation aggregation{Aggregation::Kind::kTree, intrinsic_, type, values,
                            neutral(emitter_, type, intrinsic_)};
    aggregation.combine = emitter_.routine(Type::tuple({type, type}), body);
    return emitter_.emit(std::move(aggregation), type);
  }

  ValueIds mean() {
    const Type& type = parameter_.member();
    const ValueIds count = emitter_.emit(Operation{Kind::kCountClients}, DType::kInt64);
    return scale(type, tree(leaves(0), type), "RealDiv", DType::kInt64, count);
  }

  ValueIds weighted_mean() {
    const Type& type = parameter_[0].member();
    const DType weight = parameter_[1].member().dtype();
    const ValueIds weighted =
        emitter_.at(kClients, [&] { return scale(type, leaves(0), "Mul", weight, leaves(1)); });
    const ValueIds totals = tree(concat({weighted, leaves(1)}), Type::tuple({type, weight}));
    return scale(type, {totals.begin(), totals.end() - 1}, "RealDiv", weight, {totals.back()});
  }

  ValueIds aggregate() {
    const Type& accumulate = parameter_[2];
    Aggregation aggregation{Aggregation::Kind::kFold, intrinsic_, parameter_[0].member(), leaves(0),
                            leaves(1)};
    aggregation.combine = emitter_.routine(*accumulate.parameter(),
                                           [&](const ValueIds& pair) { return apply(2, pair); });
    const ValueIds state = emitter_.emit(std::move(aggregation), accumulate.result());
    return emitter_.at(kServer, [&] { return apply(4, state); });
  }

  ValueIds over_sequence(Kind kind, const ValueIds& inputs, const Type& body_parameter,
                         const Body& body, const std::optional<Type>& result = std::nullopt) {
    auto routine = emitter_.routine(body_parameter, body);
    return emitter_.emit(Operation{.kind = kind,
                                   .inputs = concat({inputs, routine->captured}),
                                   .body = routine,
                                   .site = site_},
                         result.value_or(result_));
  }

  ValueIds sequence_sum() {
    const Type& type = parameter_.element();
    // A plain zero will not do as the start, since the elements' sizes may not be known.
    std::optional<internal::Fold> fold;
    const auto part = [&](std::string_view name, GraphProgramPtr internal::Fold::*program) {
      return emitter_.shared(fmt::format("{} {} {}", name, intrinsic_, type), [&] {
        if (!fold) fold = internal::make_fold(intrinsic_, type, Type(), type);
        return *fold.*program;
      });
    };
    const GraphProgramPtr add = part("accumulate", &internal::Fold::accumulate);
    const ValueIds start = concat({emitter_.call(part("start", &internal::Fold::start), {}),
                                   neutral(emitter_, DType::kInt64, kSum)});
    const ValueIds state = over_sequence(
        Kind::kReduce, concat({leaves(0), start}), *add->type().parameter(),
        [&](const ValueIds& pair) { return emitter_.call(add, pair); }, add->type().result());
    return emitter_.call(part("report", &internal::Fold::report), state);
  }

  ValueIds select() {
    return emitter_.at(kClients, [&] {
      const ValueIds keys = emitter_.emit(Operation{Kind::kKeys, concat({leaves(0), leaves(1)})},
                                          Type::sequence(DType::kInt32));
      return over_sequence(Kind::kMap, keys, DType::kInt32, [&](const ValueIds& key) {
        return apply(3, concat({leaves(2), key}));
      });
    });
  }

  ValueIds secure_sum() {
    const Type& type = parameter_[0].member();
    const std::vector<Type> types = type.leaves();
    ValueIds bounds;
    std::span<const ValueId> given = leaves(1);
    spread_bound(type, parameter_[1], given, bounds);
    const auto for_each_leaf = [&](Kind kind, const std::function<ValueIds(size_t)>& inputs) {
      ValueIds outputs;
      for (size_t leaf = 0; leaf < types.size(); ++leaf) {
        Operation operation{.kind = kind,
                            .inputs = concat({inputs(leaf), {bounds[leaf]}}),
                            .intrinsic = intrinsic_};
        outputs.push_back(emitter_.emit(std::move(operation), types[leaf])[0]);
      }
      return outputs;
    };
    const ValueIds inputs = emitter_.at(kClients, [&] {
      return for_each_leaf(Kind::kSecureInput,
                           [&](size_t leaf) { return ValueIds{leaves(0)[leaf]}; });
    });
    if (intrinsic_ != kSecureModularSum) return tree(inputs, type);
    return tree(inputs, type, [&](const ValueIds& pair) {
      return for_each_leaf(Kind::kModularAdd, [&](size_t leaf) {
        return ValueIds{pair[leaf], pair[types.size() + leaf]};
      });
    });
  }

  Emitter& emitter_;
  Intrinsic intrinsic_;
  const Type& parameter_;
  const Type& result_;
  const std::vector<Operand>& operands_;
  uint64_t site_;
};

}  // namespace

ValueIds lower_intrinsic(Emitter& emitter, Intrinsic intrinsic, const Type& type,
                         const std::vector<Operand>& operands, uint64_t site) {
  return Lowering(emitter, intrinsic, type, operands, site).run();
}

ValueIds lower_zero(Emitter& emitter, const Type& type) {
  return neutral(emitter, Type::tuple(type.leaves()), kSum);
}

}  // namespace hansa::compiler
