#include "hansa/base/random.h"
#include "hansa/local/arithmetic.h"
#include "hansa/runtime/integer_inputs.h"
#include "hansa/runtime/plain_value.h"

namespace hansa::internal {
namespace {

using enum Intrinsic;

std::vector<Plain> elements_of(const Dataset& sequence, const Type& element) {
  std::vector<Plain> elements;
  for (const std::vector<Tensor>& leaves : read_all(sequence))
    elements.push_back(Plain::from_leaves(leaves, element));
  return elements;
}

Plain sequence_of(const std::vector<Plain>& elements) {
  std::vector<std::vector<Tensor>> rows;
  rows.reserve(elements.size());
  for (const Plain& element : elements) rows.push_back(element.leaves());
  return {Plain::Kind::kLeaf, to_tensor(make_dataset(std::move(rows)))};
}

/// Applies `fn` to the tensors of `a` and `b` with the scalar of `bound` that belongs to them.
Plain with_bounds(const Plain& a, const Plain& b, const Plain& bound,
                  const std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>& fn) {
  if (a.kind == Plain::Kind::kLeaf) return {Plain::Kind::kLeaf, fn(a.leaf, b.leaf, bound.leaf)};
  std::vector<Plain> elements;
  for (size_t index = 0; index < a.items->size(); ++index) {
    elements.push_back(with_bounds(a[index], b[index],
                                   bound.kind == Plain::Kind::kLeaf ? bound : bound[index], fn));
  }
  return Plain::list(Plain::Kind::kStruct, std::move(elements));
}

struct Application {
  const PlainContext& context;
  Intrinsic intrinsic;
  const Type& parameter;
  const Plain& argument;
  Keys keys;

  Plain run() const {
    switch (intrinsic) {
      case kEvalAtClients:
        return per_client([&](size_t, uint64_t key) {
          return argument.function({}, {key, derive_key(keys.site, 0)});
        });
      case kEvalAtServer:
        return argument.function({}, {keys.party, derive_key(keys.site, 0)});
      case kMap:
        return per_client([&](size_t client, uint64_t key) {
          return call(0, argument[1].at_client(client), key);
        });
      case kMapAllEqual:
      case kApply:
        return call(0, argument[1], keys.party);
      case kZipAtClients:
        return members(argument);
      case kSum:
      case kMin:
      case kMax:
        return total(*members(argument).items, parameter.member());
      case kMean:
        return mean();
      case kWeightedMean:
        return weighted_mean();
      case kAggregate:
        return aggregate();
      case kSelect:
      case kSecureSelect:
        return per_client([&](size_t client, uint64_t key) { return select(client, key); });
      case kSecureSum:
      case kSecureSumBitwidth:
      case kSecureModularSum:
        return secure_sum();
      case kCollect:
        return sequence_of(*members(argument).items);
      case kSequenceMap:
        return map(0, elements_of(*to_dataset(argument[1].leaf), parameter[1].element()),
                   keys.party);
      case kSequenceReduce:
        return reduce();
      case kSequenceSum:
        return total(elements_of(*to_dataset(argument.leaf), parameter.element()),
                     parameter.element());
      case kGenericPlus:
      case kGenericMultiply:
      case kGenericDivide:
        return arithmetic(parameter[parameter[0].is_assignable_from(parameter[1]) ? 0 : 1],
                          argument[0], argument[1]);
      default:
        return argument;
    }
  }

  Plain call(size_t function, const Plain& value, uint64_t party) const {
    return argument[function].function(value, {party, derive_key(keys.site, function)});
  }
  uint64_t step_key(uint64_t party, size_t step) const {
    return derive_key(derive_key(party, keys.site), step);
  }

  Plain per_client(const std::function<Plain(size_t position, uint64_t key)>& fn) const {
    std::vector<Plain> values;
    for (const std::string& id : context.arguments.client_ids()) {
      values.push_back(
          with_context([&] { return describe_client(id); },
                       [&] { return fn(values.size(), derive_key(context.call_key, id)); }));
    }
    return Plain::list(Plain::Kind::kClients, std::move(values));
  }

  Plain members(const Plain& value) const {
    return per_client([&](size_t client, uint64_t) { return value.at_client(client); });
  }

  Plain total(const std::vector<Plain>& values, const Type& type) const {
    if (values.empty()) return context.load(*neutral_program(type, intrinsic))({}, {});
    const Plain::Function combine = context.load(*combine_program(type, intrinsic));
    Plain sum = values[0];
    for (const Plain& value : std::span(values).subspan(1)) {
      if (!std::ranges::equal(sum.leaves(), value.leaves(), {}, &Tensor::shape, &Tensor::shape)) {
        throw ExecutionError("{}: the values have different shapes", intrinsic);
      }
      sum = intrinsic == kSecureModularSum ? with_bounds(sum, value, argument[1], modular_add)
                                           : combine(Plain::pair(sum, value), {});
    }
    return sum;
  }

  Plain divide(const Plain& value, const Type& type, const Tensor& by) const {
    return context.load(*scale_program(type, by.dtype(), "RealDiv"))(
        Plain::pair(value, {Plain::Kind::kLeaf, by}), {});
  }

  Plain mean() const {
    const Plain values = members(argument);
    check_mean_has_clients(values.items->size());
    return divide(total(*values.items, parameter.member()), parameter.member(),
                  Tensor::scalar<int64_t>(std::ssize(*values.items)));
  }

  Plain weighted_mean() const {
    const Type& type = parameter[0].member();
    const Type& weight = parameter[1].member();
    const Plain::Function scale = context.load(*scale_program(type, weight.dtype(), "Mul"));
    const Plain weighted =
        per_client([&](size_t client, uint64_t) { return scale(argument.at_client(client), {}); });
    return divide(total(*weighted.items, type), type,
                  total(*members(argument[1]).items, weight).leaf);
  }

  Plain aggregate() const {
    Plain state = argument[1];
    per_client([&](size_t client, uint64_t key) {
      state = call(2, Plain::pair(state, argument[0].at_client(client)), key);
      return Plain();
    });
    return call(4, state, keys.party);
  }

  Plain map(size_t function, std::vector<Plain> elements, uint64_t party) const {
    for (size_t step = 0; step < elements.size(); ++step)
      elements[step] = call(function, elements[step], step_key(party, step));
    return sequence_of(elements);
  }

  Plain reduce() const {
    Plain state = argument[1];
    size_t step = 0;
    for (const Plain& element :
         elements_of(*to_dataset(argument[0].leaf), parameter[0].element())) {
      state = call(2, Plain::pair(state, element), step_key(keys.party, step++));
    }
    return state;
  }

  Plain select(size_t client, uint64_t party) const {
    std::vector<Plain> requests;
    for (const std::vector<Tensor>& key :
         checked_keys(argument[0].at_client(client).leaf, argument[1].leaf)) {
      requests.push_back(Plain::pair(argument[2], {Plain::Kind::kLeaf, key[0]}));
    }
    return map(3, requests, party);
  }

  Plain secure_sum() const {
    const Plain inputs = per_client([&](size_t client, uint64_t) {
      const Plain value = argument[0].at_client(client);
      return with_bounds(value, value, argument[1],
                         [&](const Tensor& x, const Tensor&, const Tensor& bound) {
                           return secure_input(intrinsic, x, bound);
                         });
    });
    return total(*inputs.items, parameter[0].member());
  }

  Plain arithmetic(const Type& type, const Plain& a, const Plain& b) const {
    if (is_per_client(type)) {
      return per_client([&](size_t client, uint64_t) {
        return arithmetic(type.member(), a.at_client(client), b.at_client(client));
      });
    }
    if (type.is_federated()) return arithmetic(type.member(), a, b);
    if (type.is_tensor())
      return context.load(*combine_program(type, intrinsic))(Plain::pair(a, b), {});
    std::vector<Plain> elements;
    for (size_t index = 0; index < type.size(); ++index)
      elements.push_back(arithmetic(type[index], a[index], b[index]));
    return Plain::list(Plain::Kind::kStruct, std::move(elements));
  }
};

}  // namespace

Plain apply_plainly(const PlainContext& context, Intrinsic intrinsic, const Type& type,
                    const Plain& argument, Keys keys) {
  return Application{context, intrinsic, *type.parameter(), argument, keys}.run();
}

}  // namespace hansa::internal
