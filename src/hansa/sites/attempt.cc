#include "hansa/sites/attempt.h"

#include "hansa/base/random.h"
#include "hansa/data/remote_clients.h"
#include "hansa/formats/asset_references.h"
#include "hansa/formats/computation_format.h"
#include "hansa/runtime/bundle.h"
#include "hansa/runtime/tree_reducer.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/fixed_point.h"
#include "hansa/sites/pieces.h"
#include "hansa/sites/sum_terms.h"

namespace hansa::sites {
namespace {

using compiler::Aggregation;
using internal::Bundle;
using internal::Tensors;
using wire::FromSite;
using wire::ToSite;

/// For the tensors of one site whose types give no size.
constexpr int64_t kSpareBytes = int64_t{256} << 20;
/// Unmasked results are combined in the cohort's order, so those that arrive together must wait.
constexpr int64_t kWaitingBytes = int64_t{1} << 30;

FromSite hear(const Stream& stream) {
  auto message = stream.receive<FromSite>();
  if (message.has_refusal()) throw Refused{message.refusal()};
  return message;
}

FromSite hear(const Stream& stream, FromSite::KindCase kind) {
  FromSite message = hear(stream);
  expect(message, kind);
  return message;
}

PieceSource pieces_from(const Stream& stream) {
  return [&stream] { return std::move(*hear(stream, FromSite::kPiece).mutable_piece()); };
}

void send_tensors(const Tensors& tensors, const Stream& stream) {
  ToSite message;
  for (const Tensor& tensor : tensors) {
    send_tensor(tensor, [&](wire::Piece piece) {
      *message.mutable_piece() = std::move(piece);
      stream.send(message);
    });
  }
  message.mutable_end();
  stream.send(message);
}

int64_t bytes_of(const TensorSpec& spec) {
  return spec.shape.is_static() ? spec.shape.elements() * static_cast<int64_t>(size_of(spec.dtype))
                                : kSpareBytes;
}

bool has_only_zero_bits(const Tensor& tensor) {
  return is_plain(tensor.dtype()) &&
         identical(tensor, Tensor::zeros(tensor.dtype(), tensor.shape()));
}

wire::Batching describe(const data::Batching& batching) {
  wire::Batching message;
  message.set_batch_size(batching.batch_size);
  message.set_epochs(batching.epochs);
  if (batching.shuffle_key) message.set_shuffle_key(*batching.shuffle_key);
  if (batching.steps) message.set_steps(*batching.steps);
  message.set_crop(batching.augmentation.crop);
  message.set_flip(batching.augmentation.flip);
  return message;
}

}  // namespace

Offer::Offer(const Computation& computation, const std::string& encoding) {
  ToSite whole;
  wire::Program& program = *whole.mutable_program();
  program.set_computation(serialize_computation(without_assets(computation.expr(), assets)));
  program.set_encoding(encoding);
  if (whole.ByteSizeLong() > kMostBytesToSite) {
    throw LimitError("the program has {} bytes, without its weights, and a site takes at most {}",
                     whole.ByteSizeLong(), kMostBytesToSite);
  }
  hash = program_hash(program.computation(), encoding);
  message = whole.SerializeAsString();
}

void Offer::propose(const ToSite& proposal, const Link& link, const Stream& stream) const {
  if (!assets.empty() && link.version() < 2)
    throw ValueError("the site's Hansa is too old to fetch the model's frozen tensors; update it");
  stream.send(proposal);
  FromSite answer = hear(stream);
  if (answer.has_program_wanted()) {
    stream.send_bytes(message);
    answer = hear(stream);
  }
  for (; answer.has_assets_wanted(); answer = hear(stream)) {
    Tensors wanted;
    for (const std::string& name : answer.assets_wanted().hashes()) {
      const auto found = assets.find(name);
      if (found == assets.end()) throw ValueError("it wants an asset that the program lacks");
      wanted.push_back(found->second);
    }
    send_tensors(wanted, stream);
  }
  expect(answer, FromSite::kAccepted);
}

std::vector<wire::Input> describe_inputs(const internal::CallState& call) {
  const std::vector<Type>& types = call.program.staged.client_inputs;
  std::vector<wire::Input> inputs(types.size());
  for (size_t index = 0; index < types.size(); ++index) {
    Tensors leaves;
    call.arguments.load(index, 0, leaves);
    const DatasetPtr dataset = types[index].is_sequence() ? to_dataset(leaves[0]) : nullptr;
    if (const auto* remote = dynamic_cast<const data::internal::RemoteBatches*>(dataset.get())) {
      *inputs[index].mutable_batches() = describe(remote->batching());
    } else if (!client_state_ids(call.program.staged).empty() &&
               std::ranges::all_of(leaves, has_only_zero_bits)) {
      inputs[index].mutable_client_state();
    } else {
      throw ValueError(
          "the program takes a {} from each client, but a site has only its batches, and a state "
          "that starts as zeros",
          types[index]);
    }
  }
  return inputs;
}

class Attempt::Stage {
 public:
  Stage(Attempt& attempt, size_t index, internal::CallState& call)
      : attempt_(attempt),
        links_(attempt.links_),
        index_(index),
        stage_(call.program.staged.stages[index]),
        call_(call),
        manifest_(make_manifest(call.program.staged, index, attempt.terms_.protection())) {}

  /// Has every site compute. None has sent a result when it returns.
  void assign() {
    if (links_.empty()) return;
    const wire::Task task = make_task();
    // No site works on a task that another declines.
    converse(links_,
             [&](size_t position, const Stream& stream) { propose(task, position, stream); });

    Tensors broadcast;
    for (const compiler::ValueId id : manifest_.broadcast)
      broadcast.push_back(call_.store.server[id]);
    std::ranges::copy(attempt_.terms_.parameters, std::back_inserter(broadcast));
    std::optional<rpc::SumContext> sum;
    if (attempt_.terms_.masked) sum = sum_context(task, work_digest(task, broadcast));

    std::vector<wire::Ready> answers(links_.size());
    converse(links_, [&](size_t position, const Stream& stream) {
      answers[position] = have_computed(broadcast, stream);
      // The other sites would all decline a bad key, and it would not be known whose fault it is.
      if (sum && !rpc::is_signed(from_wire(answers[position].offer()), *sum,
                                 links_[position]->certificate().value())) {
        throw ValueError("its key for the secure sum is not signed for this task");
      }
    });
    wire::Collect& collect = *call_for_results_.mutable_collect();
    for (size_t position = 0; position < links_.size(); ++position) {
      if (answers[position].resampled()) attempt_.resampled_.insert(links_[position]->site());
      if (attempt_.terms_.masked) *collect.add_offers() = answers[position].offer();
    }
  }

  /// Each piece joins the total as it arrives, so no site's message is kept.
  void collect_masked() {
    Tensors totals;
    std::vector<rpc::Modulus> moduli;
    for (const Parcel& parcel : manifest_.parcels) {
      const TensorSpec spec = fixed_point_spec(parcel.spec);
      totals.push_back(Tensor::zeros(spec.dtype, spec.shape));
      moduli.emplace_back();
      if (parcel.modulus) moduli.back() = call_.store.server[*parcel.modulus].to_integers().at(0);
      bytes_up_ += bytes_of(spec) * std::ssize(links_);
    }
    std::mutex mutex;
    converse(links_, [&](size_t /*position*/, const Stream& stream) {
      stream.send(call_for_results_);
      for (size_t index = 0; index < totals.size(); ++index) {
        const auto add = [&](size_t first, const Tensor& masked) {
          const std::lock_guard lock(mutex);
          Tensor part(masked.dtype(), masked.shape());
          copy_elements(totals[index], first, part, 0, masked.size());
          part = rpc::add_masked(std::move(part), masked, moduli[index]);
          copy_elements(part, 0, totals[index], first, masked.size());
        };
        receive_pieces(totals[index].spec(), pieces_from(stream), add);
      }
      hear(stream, FromSite::kEnd);
    });
    for (size_t index = 0; index < totals.size(); ++index) {
      const Parcel& parcel = manifest_.parcels[index];
      call_.store.server[parcel.destination] =
          from_fixed_point(std::exchange(totals[index], {}), parcel.spec);
    }
  }

  /// It combines the results as a simulation does, and so to the same bits.
  void collect_unmasked(ThreadPool& pool) {
    internal::Store& store = call_.store;
    const Bundle trees(stage_, Aggregation::Kind::kTree);
    const Bundle folds(stage_, Aggregation::Kind::kFold);
    const Bundle collects(stage_, Aggregation::Kind::kCollect);
    auto tree_runners = trees.make_runners(call_.program);
    auto fold_runners = folds.make_runners(call_.program);
    internal::TreeReducer<Tensors> tree(links_.size());
    Tensors folded = folds.initial(store);
    std::vector<Tensors> collected(links_.size());

    const auto add = [&](size_t position, Tensors& results) {
      note_parcels(position, results);
      Tensors inputs;
      trees.take_inputs(results, inputs);
      tree.add(position, 1, std::exchange(inputs, {}), [&](Tensors& left, Tensors& right) {
        trees.combine(tree_runners, left, right, store, 0);
      });
      folds.take_inputs(results, inputs);
      folds.combine(fold_runners, folded, inputs, store,
                    derive_key(call_.random_key, links_[position]->site()));
      collects.take_inputs(results, collected[position]);
    };
    const size_t window = sites_at_once();
    for (size_t first = 0; first < links_.size(); first += window) {
      std::vector<Tensors> results(std::min(window, links_.size() - first));
      converse(links_.subspan(first, results.size()),
               [&](size_t index, const Stream& stream) { results[index] = receive_from(stream); });
      pool.run(1, [&] {
        for (size_t index = 0; index < results.size(); ++index) add(first + index, results[index]);
      });
    }
    trees.store_outputs(tree.root() ? std::move(*tree.root()) : trees.initial(store), store);
    folds.store_outputs(std::move(folded), store);
    collects.store_sequences(collected, store);
  }

  void finish(Traffic* traffic) {
    const compiler::StagedProgram& program = call_.program.staged;
    for (const compiler::ValueId id : manifest_.withheld) {
      const Type& type = program.values[id].type;
      call_.store.clients[id].assign(links_.size(), Tensor::zeros(type.dtype(), type.shape()));
    }
    if (traffic == nullptr) return;
    traffic->up += bytes_up_;
    for (const compiler::ValueId id : manifest_.broadcast) {
      if (!program.values[id].is_fixed)
        traffic->down += static_cast<int64_t>(call_.store.server[id].bytes() * links_.size());
    }
  }

 private:
  void converse(std::span<const LinkPtr> links, const Switchboard::Talk& talk) const {
    Failures failures = attempt_.switchboard_.converse(links, attempt_.terms_.deadline, talk);
    if (!failures.empty()) throw Abandoned{std::move(failures)};
  }

  wire::Task make_task() const {
    const Terms& terms = attempt_.terms_;
    wire::Task task;
    task.set_run(terms.run);
    task.set_round(attempt_.round_);
    task.set_attempt(attempt_.id_);
    task.set_stage(index_);
    task.set_program(attempt_.offer_.hash);
    task.set_layout(manifest_.layout);
    task.set_random_key(call_.random_key);
    if (terms.parameters.empty()) {
      for (wire::Input& input : describe_inputs(call_)) *task.add_inputs() = std::move(input);
    }
    for (const LinkPtr& link : terms.masked ? links_ : links_.first(0))
      task.add_roster(link->site());
    task.set_may_repeat(terms.masked && attempt_.may_repeat_);
    if (terms.noise) {
      task.mutable_noise()->set_clip_norm(terms.noise->clip_norm);
      task.mutable_noise()->set_multiplier(terms.noise->multiplier);
    }
    return task;
  }

  void propose(wire::Task task, size_t position, const Stream& stream) const {
    task.set_state(attempt_.states_[position]);
    ToSite message;
    *message.mutable_task() = std::move(task);
    attempt_.offer_.propose(message, *links_[position], stream);
  }

  static wire::Ready have_computed(const Tensors& broadcast, const Stream& stream) {
    send_tensors(broadcast, stream);
    return hear(stream, FromSite::kReady).ready();
  }

  size_t sites_at_once() const {
    int64_t bytes = 1;
    for (const Parcel& parcel : manifest_.parcels) bytes += bytes_of(parcel.spec);
    return std::max<int64_t>(kWaitingBytes / bytes, 1);
  }

  /// In the places of the client routine's results.
  Tensors receive_from(const Stream& stream) const {
    stream.send(call_for_results_);
    Tensors results(stage_.client.results.size());
    int64_t spare_bytes = kSpareBytes;
    for (const Parcel& parcel : manifest_.parcels)
      results[parcel.result] = receive_tensor(parcel.spec, pieces_from(stream), spare_bytes);
    hear(stream, FromSite::kEnd);
    return results;
  }

  void note_parcels(size_t position, const Tensors& results) {
    for (const Parcel& parcel : manifest_.parcels) {
      if (parcel.aggregation != nullptr) {
        bytes_up_ += static_cast<int64_t>(results[parcel.result].bytes());
        continue;
      }
      Tensors& reports = call_.store.clients[parcel.destination];
      reports.resize(links_.size());
      reports[position] = results[parcel.result];
    }
  }

  Attempt& attempt_;
  const std::span<const LinkPtr> links_;
  const size_t index_;
  const compiler::Stage& stage_;
  internal::CallState& call_;
  const Manifest manifest_;
  ToSite call_for_results_;
  int64_t bytes_up_ = 0;
};

Attempt::Attempt(Switchboard& switchboard, const Terms& terms, const Offer& offer, int64_t round,
                 const std::vector<Member>& cohort, bool may_repeat)
    : switchboard_(switchboard),
      terms_(terms),
      offer_(offer),
      round_(round),
      id_(fresh_key() | 1),
      may_repeat_(may_repeat) {
  for (const Member& member : cohort) {
    links_.push_back(member.link);
    states_.push_back(member.state);
    // It would resample while the others repeat, and so stand out.
    if (member.link->version() < 2) may_repeat_ = false;
  }
}

void Attempt::run(const Computation& /*computation*/, size_t index,
                  const internal::StageSinks& /*sinks*/, internal::CallState& call,
                  ThreadPool& pool, const CallOptions& options) {
  HANSA_CHECK(std::ranges::equal(call.arguments.client_ids(), links_, {}, {}, &Link::site));
  Stage stage(*this, index, call);
  stage.assign();
  terms_.masked ? stage.collect_masked() : stage.collect_unmasked(pool);
  stage.finish(options.traffic);
}

}  // namespace hansa::sites
