#include "hansa/ranks/shared_stage.h"

#include <future>

#include "hansa/base/interrupt.h"
#include "hansa/ranks/placement.h"
#include "hansa/runtime/stage_work.h"

namespace hansa::internal {
namespace {

using compiler::ValueId;
using Kind = Message::Kind;

/// How many clients each worker may be ahead of rank 0's fold.
constexpr int64_t kWindowPerWorker = 2;

struct Failure {
  size_t position = SIZE_MAX;
  std::exception_ptr error;
};

/// The server's values that the stage's clients, its sums and its sinks use.
compiler::ValueIds broadcast_values(const compiler::Stage& stage, const StageSinks& sinks,
                                    const compiler::StagedProgram& staged) {
  compiler::ValueIds ids = stage.client.captured;
  for (const compiler::Aggregation& aggregation : stage.aggregations) {
    if (aggregation.kind == compiler::Aggregation::Kind::kTree)
      std::ranges::copy(aggregation.combine->captured, std::back_inserter(ids));
  }
  for (const SunkField& field : sinks.fields) {
    for (const auto& [from, index] : field.leaves) {
      if (from == SunkField::Leaf::From::kServer) ids.push_back(static_cast<ValueId>(index));
    }
  }
  std::erase_if(ids, [&](ValueId id) { return staged.values[id].per_client; });
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return ids;
}

class SharedStage {
 public:
  SharedStage(Meeting& meeting, const Share& share, size_t index, const StageSinks& sinks,
              CallState& call, ThreadPool& pool, const CallOptions& options)
      : meeting_(meeting),
        share_(share),
        index_(index),
        stage_(call.program.staged.stages[index]),
        call_(call),
        pool_(pool),
        positions_(meeting.size()) {
    take_broadcast(broadcast_values(stage_, sinks, call.program.staged));
    std::vector<size_t> elsewhere;
    for (size_t position = 0; position < share.owners.size(); ++position) {
      positions_[share.owners[position]].push_back(position);
      if (share.owners[position] != meeting.rank()) elsewhere.push_back(position);
    }
    workers_ = static_cast<int>(std::clamp<size_t>(mine().size(), 1, pool.size()));
    work_.emplace(stage_, sinks, call, workers_, options, elsewhere);
    for (size_t kept = 0; kept < stage_.kept.size(); ++kept) {
      if (!sinks.drops(kept) &&
          std::ranges::count(call.program.staged.results, stage_.kept[kept]) > 0)
        returned_.push_back(stage_.kept[kept]);
    }
  }

  void run() {
    const Failure failure = share_.in_order ? run_in_order() : run_own_subtrees();
    if (meeting_.leads()) {
      take_reports(failure);
    } else {
      meeting_.send(0, report(failure));
      // Rank 0 ends the meeting, once it knows which client was the first to fail.
      if (failure.error) meeting_.receive(Kind::kOrder, 0);
    }
    if (!share_.in_order && !Bundle(stage_, compiler::Aggregation::Kind::kTree).empty())
      exchange_subtrees();
    if (meeting_.leads()) work_->finish();
  }

 private:
  const std::vector<size_t>& mine() const { return positions_[meeting_.rank()]; }

  void take_broadcast(const compiler::ValueIds& ids) {
    Message order = meeting_.order([&] {
      Message values;
      for (const ValueId id : ids) values.tensors.push_back(call_.store.server[id]);
      return values;
    });
    for (size_t index = 0; index < ids.size(); ++index)
      call_.store.server[ids[index]] = std::move(order.tensors[index]);
  }

  /// What is no `Error` is no client's fault, and is thrown at once.
  Failure run_own_subtrees() {
    work_->run(pool_);
    try {
      work_->queue().rethrow();
    } catch (const Error&) {
      return {work_->queue().failed_position(), std::current_exception()};
    }
    return {};
  }

  void exchange_subtrees() {
    for (const auto& [first, size, from, to] : handovers_of(share_.owners, meeting_.rank())) {
      if (from == meeting_.rank()) {
        meeting_.send(
            to,
            {.kind = Kind::kSubtree, .key = first, .tensors = work_->take_subtree(first, size)});
      } else {
        work_->add_subtree(first, size, meeting_.receive(Kind::kSubtree, from, first).tensors);
      }
    }
  }

  /// A client's failure takes the place of its inputs, so rank 0 meets the first one first.
  Failure run_in_order() {
    std::future<void> folding;
    if (meeting_.leads()) {
      folding = std::async(std::launch::async, [&, interruption = Interruption::current()] {
        Interruption::exchange(interruption);
        aborting_on_failure([&] { fold_all(); });
      });
    }
    std::atomic<int64_t> room = kWindowPerWorker * workers_;
    std::atomic<size_t> next = 0;
    const auto send = [&] { aborting_on_failure([&] { send_clients(room, next); }); };
    if (work_->look_ahead(pool_)) {
      send();
    } else {
      pool_.run(workers_, send);
    }
    if (folding.valid()) {
      while (folding.wait_for(Interruption::kPeriod) != std::future_status::ready)
        Interruption::current()->poll();
      folding.get();
    }
    return {};
  }

  void aborting_on_failure(const std::function<void()>& body) {
    try {
      body();
    } catch (...) {
      // The other threads may be waiting for this one.
      std::rethrow_exception(meeting_.abort(std::current_exception()));
    }
  }

  void send_clients(std::atomic<int64_t>& room, std::atomic<size_t>& next) {
    RoutineRunner runner(call_.program, stage_.client);
    while (next < mine().size()) {
      if (room-- <= 0) meeting_.receive(Kind::kFolded, 0, index_);
      const size_t turn = next++;
      if (turn >= mine().size()) return;
      Message message{.kind = Kind::kClient, .key = mine()[turn]};
      try {
        message.tensors = work_->run_apart(runner, mine()[turn]);
      } catch (const Error&) {
        message.failure = std::current_exception();
      }
      meeting_.send(0, std::move(message));
    }
  }

  void fold_all() {
    for (size_t position = 0; position < share_.owners.size(); ++position) {
      Message message = meeting_.receive(Kind::kClient, share_.owners[position], position);
      if (message.failure) std::rethrow_exception(message.failure);
      work_->add_in_order(position, std::move(message.tensors));
      meeting_.send(share_.owners[position], {.kind = Kind::kFolded, .key = index_});
    }
  }

  bool reports_collected() { return !share_.in_order && !work_->collected().empty(); }

  /// Its tensors are each client's returned values, and then its collected ones.
  Message report(const Failure& failure) {
    Message message{.kind = Kind::kReport,
                    .numbers = {work_->sent(), static_cast<int64_t>(failure.position)},
                    .failure = failure.error};
    if (failure.error) return message;
    for (const size_t position : mine()) {
      for (const ValueId id : returned_)
        message.tensors.push_back(call_.store.clients[id][position]);
      if (reports_collected())
        std::ranges::move(work_->collected()[position], std::back_inserter(message.tensors));
    }
    return message;
  }

  void take_reports(Failure first) {
    for (int rank = 1; rank < meeting_.size(); ++rank) {
      const std::vector<size_t>& positions = positions_[rank];
      if (first.error && (positions.empty() || positions[0] > first.position)) continue;
      Message message = meeting_.receive(Kind::kReport, rank);
      if (const auto position = static_cast<size_t>(message.numbers[1]); position < first.position)
        first = {position, message.failure};
      if (first.error) continue;
      work_->sent() += message.numbers[0];
      auto tensor = std::move_iterator(message.tensors.begin());
      for (const size_t position : positions) {
        const auto end = tensor + static_cast<int64_t>(message.tensors.size() / positions.size());
        for (const ValueId id : returned_) call_.store.clients[id][position] = *tensor++;
        if (reports_collected()) work_->collected()[position].assign(tensor, end);
        tensor = end;
      }
    }
    if (first.error) std::rethrow_exception(first.error);
  }

  Meeting& meeting_;
  const Share& share_;
  size_t index_;
  const compiler::Stage& stage_;
  CallState& call_;
  ThreadPool& pool_;
  /// By rank.
  std::vector<std::vector<size_t>> positions_;
  int workers_ = 1;
  std::optional<StageWork> work_;
  /// The values that the stage keeps and the call returns.
  compiler::ValueIds returned_;
};

}  // namespace

void run_shared_stage(Meeting& meeting, const Share& share, size_t stage, const StageSinks& sinks,
                      CallState& call, ThreadPool& pool, const CallOptions& options) {
  SharedStage(meeting, share, stage, sinks, call, pool, options).run();
}

}  // namespace hansa::internal
