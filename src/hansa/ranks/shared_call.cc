#include "hansa/ranks/shared_call.h"

#include <bit>

#include "hansa/base/random.h"
#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/ranks/placement.h"
#include "hansa/ranks/shared_assets.h"
#include "hansa/ranks/shared_stage.h"

namespace hansa::internal {
namespace {

using compiler::ValueId;

int64_t digest_of(const Expr& computation, const LoadedProgram& loaded) {
  const std::hash<std::string> hash;
  Assets assets;
  const Expr referring = without_assets(computation, assets);
  try {
    return static_cast<int64_t>(hash(serialize_computation(referring)));
  } catch (const ValueError&) {
    // It can still be run, as long as it need not be sent.
    uint64_t digest = hash(to_string(loaded.staged));
    for (const GraphProgramPtr& graph : loaded.staged.programs)
      digest = derive_key(digest, graph->fingerprint());
    for (const auto& entry : assets) digest = derive_key(digest, entry.first);
    return static_cast<int64_t>(digest);
  }
}

int64_t digest_of(const Arguments& arguments, const CallOptions& options) {
  uint64_t digest = 0;
  for (const std::string& id : arguments.client_ids()) digest = derive_key(digest, id);
  for (const double cost : arguments.client_costs())
    digest = derive_key(digest, std::bit_cast<uint64_t>(cost));
  for (const auto& [name, sink] : options.sinks) digest = derive_key(digest, name);
  return static_cast<int64_t>(digest);
}

/// Checks that all ranks make one call, settles `agreed`, and gives rank 0's random key.
uint64_t agree(Meeting& meeting, const Expr& computation, const Loader& load, AgreedProgram& agreed,
               int64_t cohort, uint64_t random_key) {
  if (!agreed.loaded) {
    std::shared_ptr<const LoadedProgram> loaded = load(computation);
    agreed = {loaded, digest_of(computation, *loaded)};
  }
  const std::vector<Message> openings =
      meeting.open({.text = fmt::format("a call of {}", computation.type()),
                    .numbers = {cohort, agreed.digest}});
  Assets assets;
  const Message order = meeting.order([&] {
    Message start{.numbers = {static_cast<int64_t>(random_key), agreed.digest}};
    for (size_t rank = 1; rank < openings.size(); ++rank) {
      if (openings[rank].numbers[0] != cohort) {
        throw ValueError(
            "rank {} has other clients in its cohort than rank 0, or other data for them; give all "
            "ranks the same data, and sample with one seed or broadcast rank 0's sample",
            rank);
      }
      if (openings[rank].numbers[1] != agreed.digest && start.text.empty())
        start.text = serialize_computation(without_assets(computation, assets));
    }
    return start;
  });
  if (!order.text.empty()) assets = share_assets(meeting, assets);
  if (order.numbers[1] != agreed.digest)
    agreed = {load(with_assets(deserialize_computation(order.text), assets)), order.numbers[1]};
  return static_cast<uint64_t>(order.numbers[0]);
}

bool has_fold(const compiler::StagedProgram& staged) {
  return std::ranges::any_of(staged.stages, [](const compiler::Stage& stage) {
    return !Bundle(stage, compiler::Aggregation::Kind::kFold).empty();
  });
}

/// `numbers` has the traffic, and then how many tensors each leaf of the result has.
Message pack_result(const CallState& call, const Traffic& traffic) {
  Message message{.numbers = {traffic.down, traffic.up}};
  for (const ValueId id : call.program.staged.results) {
    const std::span<const Tensor> leaf = call.program.staged.values[id].per_client
                                             ? std::span<const Tensor>(call.store.clients[id])
                                             : std::span<const Tensor>(&call.store.server[id], 1);
    message.numbers.push_back(std::ssize(leaf));
    message.tensors.insert(message.tensors.end(), leaf.begin(), leaf.end());
  }
  return message;
}

void unpack_result(const Message& message, CallState& call) {
  auto count = message.numbers.begin() + 2;
  auto tensor = message.tensors.begin();
  for (const ValueId id : call.program.staged.results) {
    if (call.program.staged.values[id].per_client) {
      call.store.clients[id].assign(tensor, tensor + *count);
    } else {
      call.store.server[id] = *tensor;
    }
    tensor += *count++;
  }
}

}  // namespace

Value run_on_ranks(Job& job, const SharedCall& shared) {
  Arguments& arguments = shared.arguments;
  AgreedProgram& agreed = shared.agreed;
  const CallOptions& options = shared.options;
  // Every rank counts, since rank 0 may want the total.
  Traffic traffic;
  CallOptions counting = options;
  counting.traffic = &traffic;
  std::optional<Call> call;
  Share share;
  const Message result = Meeting::hold(job, [&](Meeting& meeting) {
    const uint64_t key = agree(meeting, shared.computation, shared.load, agreed,
                               digest_of(arguments, options), shared.random_key);
    call.emplace(agreed.loaded, arguments, key, options);
    // One placement serves all stages, so that what a client keeps stays where it is.
    share.in_order = has_fold(agreed.loaded->staged);
    share.owners = place_clients(arguments.client_ids().size(), arguments.client_costs(),
                                 meeting.size(), share.in_order);
    call->run_stages(meeting.leads() ? &shared.pool : nullptr, [&](size_t index) {
      run_shared_stage(meeting, share, index, call->sinks_of(index), call->state(), shared.pool,
                       counting);
    });
    return meeting.leads() ? pack_result(call->state(), traffic) : Message();
  });
  if (job.post.rank() != 0) unpack_result(result, call->state());
  if (options.traffic != nullptr) {
    options.traffic->down += result.numbers[0];
    options.traffic->up += result.numbers[1];
  }
  if (call->has_last_sinks()) {
    Meeting::hold(job, [&](Meeting& meeting) {
      call->feed_last_sinks(
          [&](size_t position) { return share.owners[position] == meeting.rank(); });
      meeting.open({.text = "the end of a call"});
      return Message();
    });
  }
  return call->result();
}

}  // namespace hansa::internal
