#include "hansa/tff/worker/evaluator.h"

#include <sodium.h>

#include "hansa/formats/computation_format.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/values.h"

namespace hansa::worker {
namespace {

/// As many as the runtime keeps compiled.
constexpr size_t kMostComputations = 64;

std::string hash_of(const std::string& bytes) {
  std::string hash(crypto_generichash_BYTES, '\0');
  crypto_generichash(reinterpret_cast<unsigned char*>(hash.data()), hash.size(),
                     reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), nullptr,
                     0);
  return hash;
}

bool holds_code(const wire::Value& message) {
  if (message.has_computation()) return !message.computation().has_literal();
  return std::ranges::any_of(message.struct_().element(), holds_code, &wire::Value::Field::value);
}

void check_cohort(const Value& value, const Type& type, std::optional<int64_t> clients) {
  if (is_per_client(type) && clients && std::cmp_not_equal(value.size(), *clients)) {
    throw ValueError("the executor is for {} clients, but a value of type {} has {}", *clients,
                     type, value.size());
  }
  if (!type.is_struct()) return;
  for (size_t index = 0; index < type.size(); ++index) {
    check_cohort(value[index], type[index], clients);
  }
}

}  // namespace

Evaluator::Evaluator(const RuntimeOptions& options) : runtime_(options), engines_(options.engine) {
  if (sodium_init() < 0) throw ExecutionError("libsodium could not start");
}

Term Evaluator::read(wire::Value& message, std::optional<int64_t> clients) {
  if (message.kind_case() == wire::Value::KIND_NOT_SET) throw ValueError("the value is missing");
  if (!holds_code(message)) {
    const ReadOptions options{.clients = clients};
    const Type type = wire::read_value_type(message, options);
    const Value value =
        wire::read_value(message, type, options, std::bind_front(&Evaluator::run_sequence, this));
    check_cohort(value, type, clients);
    return {value, type};
  }
  if (message.has_computation()) {
    return evaluate(Term(read_computation(message.computation())), clients);
  }
  std::vector<std::pair<std::string, Term>> elements;
  for (wire::Value::Field& field : *message.mutable_struct_()->mutable_element()) {
    elements.emplace_back(field.name(), read(*field.mutable_value(), clients));
  }
  return Term::structure(elements);
}

Term Evaluator::evaluate(const Term& term, std::optional<int64_t> clients) {
  return term.evaluate(runtime_, {.clients = clients});
}

void Evaluator::write(const Term& term, std::optional<int64_t> clients, wire::Value& out) {
  const Type& type = term.type();
  if (const Value* value = term.value()) return wire::write_value(*value, type, out);
  if (type.is_struct()) {
    for (size_t index = 0; index < type.size(); ++index) {
      wire::Value::Field& field = *out.mutable_struct_()->add_element();
      field.set_name(type.fields()[index].name);
      write(evaluate(term.select(index), clients), clients, *field.mutable_value());
    }
    return;
  }
  if (term.closed() == nullptr) {
    throw TypeError("a function of type {} holds values here, so it can be called but not fetched",
                    type);
  }
  wire::parse_into(*out.mutable_computation(), serialize_computation(*term.closed()),
                   Encoding::kBinary);
}

Expr Evaluator::read_computation(const wire::Computation& message) {
  const std::string bytes = wire::serialize(message);
  std::string hash = hash_of(bytes);
  const std::lock_guard lock(computations_mutex_);
  const auto found = std::ranges::find(computations_, hash, &std::pair<std::string, Expr>::first);
  if (found != computations_.end()) {
    computations_.splice(computations_.begin(), computations_, found);
  } else {
    computations_.emplace_front(std::move(hash), deserialize_computation(bytes));
    if (computations_.size() > kMostComputations) computations_.pop_back();
  }
  return computations_.front().second;
}

DatasetPtr Evaluator::run_sequence(const Graph& graph, const Type& element) {
  try {
    return internal::run_sequence_graph(graph, element);
  } catch (const MissingOpsError&) {
    // The graph has one `_Retval`, or the error would have been another.
    const auto is_result = [](const Node& node) {
      return node.op == "_Retval" && !node.inputs.empty();
    };
    const GraphProgramPtr program = std::make_shared<const GraphProgram>(GraphProgram::Parts{
        .type = Type::function(std::nullopt, Type::sequence(element)),
        .graph = graph,
        .result = {Binding::Kind::kSequence,
                   std::ranges::find_if(graph.nodes(), is_result)->inputs.front()}});
    struct Call {
      CallablePtr callable;
      Invocation invocation;
      DatasetPtr dataset;
    };
    const auto call = std::make_shared<Call>();
    {
      const std::lock_guard lock(engines_mutex_);
      call->callable = engines_.load({&program, 1}).front();
    }
    std::vector<Tensor> results;
    call->callable->call({}, results, call->invocation);
    call->dataset = to_dataset(results.front());
    return {call, call->dataset.get()};
  }
}

}  // namespace hansa::worker
