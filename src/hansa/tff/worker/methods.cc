#include "hansa/tff/worker/methods.h"

#include "hansa/base/limits.h"
#include "hansa/formats/wire/types.h"

namespace hansa::worker {
namespace {

using namespace protocol;

Created created(const std::string& id) {
  Created response;
  response.mutable_ref()->set_id(id);
  return response;
}

std::optional<int64_t> count_clients(const GetExecutorRequest& request) {
  std::optional<int64_t> clients;
  for (const GetExecutorRequest::Cardinality& entry : request.cardinalities()) {
    const int64_t count = entry.cardinality();
    if (wire::read_placement(entry.placement()) == Placement::kServer) {
      if (count != 1) throw ValueError("expected one server, got {}", count);
      continue;
    }
    if (clients) throw ValueError("the number of clients is given twice");
    if (count < 0) throw ValueError("the number of clients cannot be {}", count);
    if (count > limits::kClients) {
      throw LimitError("{} clients are more than the limit of {}", count, limits::kClients);
    }
    clients = count;
  }
  return clients;
}

}  // namespace

Created Methods::get_executor(GetExecutorRequest&& request, Peer peer) {
  return created(executors_.open(count_clients(request), peer));
}

Created Methods::create_value(CreateValueRequest&& request, Peer peer) {
  const auto executor = executor_of(request.executor(), peer);
  return created(executor->add(evaluator_.read(*request.mutable_value(), executor->clients())));
}

Created Methods::create_call(CreateCallRequest&& request, Peer peer) {
  const auto executor = executor_of(request.executor(), peer);
  std::optional<Term> argument;
  if (request.has_argument_ref()) argument = executor->at(request.argument_ref().id());
  const Term call = executor->at(request.function_ref().id()).call(argument);
  return created(executor->add(evaluator_.evaluate(call, executor->clients())));
}

Created Methods::create_struct(CreateStructRequest&& request, Peer peer) {
  const auto executor = executor_of(request.executor(), peer);
  std::vector<std::pair<std::string, Term>> elements;
  for (const CreateStructRequest::Element& element : request.element()) {
    elements.emplace_back(element.name(), executor->at(element.value_ref().id()));
  }
  return created(executor->add(Term::structure(elements)));
}

Created Methods::create_selection(CreateSelectionRequest&& request, Peer peer) {
  const auto executor = executor_of(request.executor(), peer);
  const Term source = executor->at(request.source_ref().id());
  if (request.index() < 0) {
    throw TypeError("{} has no element at index {}", source.type(), request.index());
  }
  return created(
      executor->add(evaluator_.evaluate(source.select(request.index()), executor->clients())));
}

Computed Methods::compute(ComputeRequest&& request, Peer peer) {
  const auto executor = executor_of(request.executor(), peer);
  Computed response;
  evaluator_.write(executor->at(request.value_ref().id()), executor->clients(),
                   *response.mutable_value());
  return response;
}

Disposed Methods::dispose(DisposeRequest&& request, Peer peer) {
  if (const auto executor = executors_.find(request.executor().id(), peer)) {
    for (const Ref& ref : request.value_ref()) executor->dispose(ref.id());
  }
  return {};
}

Disposed Methods::dispose_executor(DisposeExecutorRequest&& request, Peer /*peer*/) {
  executors_.close(request.executor().id());
  return {};
}

std::shared_ptr<Executor> Methods::executor_of(const Ref& ref, Peer peer) {
  if (ref.id().empty()) throw ValueError("the request names no executor; call GetExecutor first");
  if (auto executor = executors_.find(ref.id(), peer)) return executor;
  throw UnknownExecutorError(
      "there is no executor {:?}; it was disposed of, or the worker has restarted", ref.id());
}

}  // namespace hansa::worker
