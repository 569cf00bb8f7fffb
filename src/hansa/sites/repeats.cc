#include "hansa/sites/repeats.h"

#include "hansa/data/batches.h"
#include "hansa/sites/contribution.h"
#include "hansa/sites/digest.h"
#include "hansa/sites/runner_process.h"

namespace hansa::sites {
namespace {

using Tensors = std::vector<Tensor>;

/// A stage's update is its tensors whose elements differ, since counts are bound to repeat.
std::optional<std::string> update_digest(const Tensors& parcels) {
  std::optional<Digest> digest;
  for (const Tensor& parcel : parcels) {
    if (is_constant(parcel)) continue;
    if (!digest) digest.emplace("hansa sites 1: update");
    digest->add_tensor(parcel);
  }
  return digest ? std::optional(digest->hex()) : std::nullopt;
}

Digest sum_digest(const wire::Task& task, const std::string& work) {
  Digest digest("hansa sites 2: sum");
  digest.add(work).add(join(std::set<std::string>(task.roster().begin(), task.roster().end())));
  return digest;
}

}  // namespace

Maskable train_for_sum(const Ledger& ledger, const wire::Task& task, const std::string& own_work,
                       const std::string& first_work, SiteCall& call, const RunStage& run) {
  const auto in_call = [&](const std::string& hash) {
    if (own_work == first_work) return hash;
    return Digest("hansa sites 2: later stage").add(first_work).add(hash).hex();
  };
  const std::string work = in_call(own_work);
  // Other batches may change the update of just one site, so they make another sum.
  Digest sum = sum_digest(task, work).add(std::to_string(task.random_key()));
  for (const wire::Input& input : task.inputs()) sum.add(input.SerializeAsString());
  const auto run_once = [&] {
    Maskable result{run()};
    Digest own = sum;
    for (const Tensor& parcel : result.parcels) own.add_tensor(parcel);
    result.hashes = {work, sum.hex(), own.hex()};
    return result;
  };
  const auto is_known = [&](const Maskable& result) {
    return ledger.has_masked(result.hashes.back());
  };

  if (task.may_repeat() && ledger.has_masked(sum.hex())) {
    if (Maskable result = run_once(); is_known(result)) return result;
    throw Declined{.reason = "it has been in this very sum before, and cannot give the same again",
                   .kind = wire::Refusal::CANNOT_REPEAT};
  }
  constexpr int kMostTries = 4;
  if (ledger.has_masked(work)) call.resample();
  for (int tries = 0; tries < kMostTries; ++tries, call.resample()) {
    Maskable result = run_once();
    std::optional<std::string> update = update_digest(result.parcels);
    if (update) update = in_call(*update);
    if (is_known(result) || (update && ledger.has_masked(*update))) continue;
    if (update) result.hashes.push_back(*update);
    return result;
  }
  throw Declined{"this update has been in a secure sum before, and resampling gives no other"};
}

Maskable measure_for_sum(const Ledger& ledger, const wire::Task& task, const std::string& work,
                         const std::string& examples, const RunStage& run) {
  // The order of the batches changes the last bits of a total, so the examples stand in for it.
  Digest sum = sum_digest(task, work).add(examples);
  for (const wire::Input& input : task.inputs()) {
    const wire::Batching& batches = input.batches();
    // These would measure a part of the examples, or another part each time.
    if (batches.has_steps() || batches.crop() != 0 || batches.flip())
      throw Declined{"it measures a model only on all its examples, as they are"};
    if (input.has_batches()) sum.add(std::to_string(batches.epochs()));
  }
  const std::string own = sum.hex();
  if (ledger.has_masked(work) && !ledger.has_masked(own)) {
    throw Declined{
        .reason = "it has measured this model before, in a sum with other sites or examples",
        .kind = wire::Refusal::MEASURED};
  }
  return {run(), {work, own}};
}

std::string examples_digest(const data::Examples& examples) {
  Digest digest("hansa sites 2: examples");
  const DatasetPtr batches = data::make_batches(examples, {.batch_size = 256});
  const std::unique_ptr<Iterator> next = batches->iterate();
  for (Tensors batch; next->next(batch);) {
    for (const Tensor& column : batch) digest.add_tensor(column);
  }
  return digest.hex();
}

}  // namespace hansa::sites
