#include "hansa/ir/intrinsic.h"

#include <array>

#include "hansa/base/suggest.h"

namespace hansa {
namespace {

constexpr auto kServer = Placement::kServer;
constexpr auto kClients = Placement::kClients;

constexpr std::array<std::string_view, static_cast<size_t>(Intrinsic::kGenericZero) + 1> kUris = {
    "federated_broadcast",
    "federated_value_at_clients",
    "federated_value_at_server",
    "federated_eval_at_clients",
    "federated_eval_at_server",
    "federated_map",
    "federated_map_all_equal",
    "federated_apply",
    "federated_zip_at_clients",
    "federated_zip_at_server",
    "federated_sum",
    "federated_mean",
    "federated_min",
    "federated_max",
    "federated_weighted_mean",
    "federated_aggregate",
    "federated_select",
    "federated_secure_select",
    "federated_secure_sum",
    "federated_secure_sum_bitwidth",
    "federated_secure_modular_sum",
    "federated_collect",
    "sequence_map",
    "sequence_reduce",
    "sequence_sum",
    "generic_plus",
    "generic_multiply",
    "generic_divide",
    "generic_zero"};

const Type& arguments(const Type& type, size_t count) {
  if (!type.is_struct() || type.size() != count)
    throw TypeError("expected {} arguments, got {}", count, type);
  return type;
}

const Type& member_at(const Type& type, Placement placement) {
  if (!type.is_at(placement)) throw TypeError("expected a value at {}, got {}", placement, type);
  return type.member();
}

/// The result of calling `function` on `argument`. `role` says which function it is.
const Type& called(const Type& function, const std::optional<Type>& argument,
                   std::string_view role) {
  with_context([&] { return role; },
               [&] {
                 if (function.parameter().has_value() != argument.has_value()) {
                   throw TypeError("expected a function of {} parameter, got {}",
                                   argument ? "one" : "no", function);
                 }
                 if (argument) function.parameter()->check_assignable_from(*argument);
               });
  return function.result();
}

/// The type of the state that `op` folds items into, starting from `zero`.
const Type& fold_state(const Type& op, const Type& zero, const Type& item, std::string_view role) {
  called(op, Type::tuple({zero, item}), role);
  called(op, Type::tuple({op.result(), item}), fmt::format("{}, on its own result", role));
  if (!(*op.parameter())[0].is_local())
    throw TypeError("{} must fold local values, got {}", role, op);
  return (*op.parameter())[0];
}

const Type& tensors_of(const Type& type, bool (*accepts)(DType), std::string_view what) {
  const auto fits = [&](const Type& leaf) { return accepts(leaf.dtype()); };
  if (!type.is_tensors() || !std::ranges::all_of(type.leaves(), fits)) {
    throw TypeError("expected {} tensors or structs of them, got {}", what, type);
  }
  return type;
}

bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

template <typename Fn>
Type map_fields(const Type& type, Fn change) {
  std::vector<Field> fields = type.fields();
  for (Field& field : fields) field.type = change(field.type);
  return Type::structure(std::move(fields), type.tag());
}

Type zipped(const Type& type, Placement placement) {
  if (!type.is_struct()) return member_at(type, placement);
  return map_fields(type, [&](const Type& field) { return zipped(field, placement); });
}

/// A secure sum's bound is one integer for all tensors, or a struct like the value's.
void check_bound(const Type& value, const Type& bound) {
  if (bound.is_tensor() && is_integer(bound.dtype()) && bound.shape().is_scalar()) return;
  if (!bound.is_struct() || !value.is_struct() || bound.size() != value.size()) {
    throw TypeError("the bound for {} must be an integer scalar or a struct of them, got {}", value,
                    bound);
  }
  for (size_t index = 0; index < value.size(); ++index) check_bound(value[index], bound[index]);
}

Type select_result(const Type& argument) {
  const Type& keys = member_at(arguments(argument, 4)[0], kClients);
  if (!keys.is_tensor() || keys.dtype() != DType::kInt32 || keys.shape().rank() != 1) {
    throw TypeError("the keys must be an int32 vector, got {}", keys);
  }
  Type(DType::kInt32).check_assignable_from(member_at(argument[1], kServer));
  const Type request = Type::tuple({member_at(argument[2], kServer), DType::kInt32});
  return at_clients(Type::sequence(called(argument[3], request, "the select function")));
}

Type aggregate_result(const Type& argument) {
  const Type& item = member_at(arguments(argument, 5)[0], kClients);
  fold_state(argument[2], argument[1], item, "accumulate");
  const Type& partial = argument[2].result();
  called(argument[3], Type::tuple({partial, partial}), "merge");
  called(argument[4], partial, "report");
  return at_server(called(argument[4], argument[3].result(), "report, on the result of merge"));
}

/// The type of elementwise arithmetic's result, looking through structs and placements.
Type arithmetic_result(const Type& type, bool divides) {
  if (type.is_struct())
    return map_fields(type, [&](const Type& field) { return arithmetic_result(field, divides); });
  if (type.is_federated()) {
    return Type::federated(arithmetic_result(type.member(), divides), type.placement(),
                           type.all_equal());
  }
  const DType dtype = tensors_of(type, is_numeric, "numeric").dtype();
  return Type::tensor(divides ? quotient_dtype(dtype) : dtype, type.shape());
}

Type generic_result(const Type& argument, bool divides) {
  const Type& a = arguments(argument, 2)[0];
  const Type& b = argument[1];
  if (a.is_assignable_from(b)) return arithmetic_result(a, divides);
  if (b.is_assignable_from(a)) return arithmetic_result(b, divides);
  throw TypeError("the operands must have one type, got {} and {}", a, b);
}

Type result_of(Intrinsic intrinsic, const Type& argument) {
  const auto mapped = [&](Placement placement) {
    return called(argument[0], member_at(arguments(argument, 2)[1], placement), "the function");
  };
  switch (intrinsic) {
    case Intrinsic::kBroadcast:
      return at_clients(member_at(argument, kServer), true);
    case Intrinsic::kValueAtClients:
      return at_clients(argument, true);
    case Intrinsic::kValueAtServer:
      return at_server(argument);
    case Intrinsic::kEvalAtClients:
      return at_clients(called(argument, std::nullopt, "the function"));
    case Intrinsic::kEvalAtServer:
      return at_server(called(argument, std::nullopt, "the function"));
    case Intrinsic::kMap:
      return at_clients(mapped(kClients));
    case Intrinsic::kMapAllEqual:
      if (!argument[1].all_equal())
        throw TypeError("expected an all-equal value, got {}", argument[1]);
      return at_clients(mapped(kClients), true);
    case Intrinsic::kApply:
      return at_server(mapped(kServer));
    case Intrinsic::kZipAtClients:
      return at_clients(zipped(argument, kClients));
    case Intrinsic::kZipAtServer:
      return at_server(zipped(argument, kServer));
    case Intrinsic::kSum:
      return at_server(tensors_of(member_at(argument, kClients), is_numeric, "numeric"));
    case Intrinsic::kMean:
      return at_server(tensors_of(member_at(argument, kClients), is_inexact, "floating-point"));
    case Intrinsic::kMin:
    case Intrinsic::kMax:
      return at_server(
          tensors_of(member_at(argument, kClients), is_real, "integer or floating-point"));
    case Intrinsic::kWeightedMean: {
      const Type& weight = member_at(arguments(argument, 2)[1], kClients);
      if (!weight.is_tensor() || !is_real(weight.dtype()) || !weight.shape().is_scalar()) {
        throw TypeError("the weight must be an integer or floating-point scalar, got {}", weight);
      }
      return result_of(Intrinsic::kMean, argument[0]);
    }
    case Intrinsic::kAggregate:
      return aggregate_result(argument);
    case Intrinsic::kSelect:
    case Intrinsic::kSecureSelect:
      return select_result(argument);
    case Intrinsic::kSecureSum:
    case Intrinsic::kSecureSumBitwidth:
    case Intrinsic::kSecureModularSum: {
      const Type& value =
          tensors_of(member_at(arguments(argument, 2)[0], kClients), is_integer, "integer");
      check_bound(value, argument[1]);
      return at_server(value);
    }
    case Intrinsic::kCollect:
      return at_server(Type::sequence(member_at(argument, kClients)));
    case Intrinsic::kSequenceMap:
      return Type::sequence(
          called(argument[0], arguments(argument, 2)[1].element(), "the function"));
    case Intrinsic::kSequenceReduce:
      fold_state(arguments(argument, 3)[2], argument[1], argument[0].element(), "the reduction");
      return argument[2].result();
    case Intrinsic::kSequenceSum:
      return tensors_of(argument.element(), is_numeric, "numeric");
    case Intrinsic::kGenericPlus:
    case Intrinsic::kGenericMultiply:
    case Intrinsic::kGenericDivide:
      return generic_result(argument, intrinsic == Intrinsic::kGenericDivide);
    case Intrinsic::kGenericZero:
      break;
  }
  throw TypeError("it is not a function");
}

/// The same type with no names, which makes it assignable to any naming of it.
Type unnamed(const Type& type) {
  if (type.is_federated())
    return Type::federated(unnamed(type.member()), type.placement(), type.all_equal());
  if (type.is_sequence()) return Type::sequence(unnamed(type.element()));
  if (!type.is_struct()) return type;
  std::vector<Type> elements;
  for (const Field& field : type.fields()) elements.push_back(unnamed(field.type));
  return Type::tuple(elements);
}

}  // namespace

std::string to_string(Intrinsic intrinsic) {
  return std::string(kUris.at(static_cast<size_t>(intrinsic)));
}

Intrinsic parse_intrinsic(std::string_view uri) {
  const auto* found = std::ranges::find(kUris, uri);
  if (found != kUris.end()) return static_cast<Intrinsic>(found - kUris.begin());
  throw ValueError("unknown intrinsic {:?}{}", uri,
                   suggest(uri, std::vector<std::string>(kUris.begin(), kUris.end())));
}

Type intrinsic_result(Intrinsic intrinsic, const Type& argument) {
  return with_context([&] { return to_string(intrinsic); },
                      [&] { return result_of(intrinsic, argument); });
}

void check_intrinsic_type(Intrinsic intrinsic, const Type& type) {
  with_context([&] { return to_string(intrinsic); },
               [&] {
                 if (intrinsic == Intrinsic::kGenericZero) {
                   arithmetic_result(type, false);
                   return;
                 }
                 if (!type.parameter())
                   throw TypeError("expected a function of one parameter, got {}", type);
                 const Type result = result_of(intrinsic, *type.parameter());
                 if (!type.result().is_assignable_from(unnamed(result))) {
                   throw TypeError("it is declared to return {}, but returns {}", type.result(),
                                   result);
                 }
               });
}

DType quotient_dtype(DType dtype) {
  if (!is_integer(dtype)) return dtype;
  return size_of(dtype) < 4 ? DType::kFloat32 : DType::kFloat64;
}

}  // namespace hansa
