#include "hansa/sites/site_call.h"

#include "hansa/base/random.h"
#include "hansa/data/client_data.h"

namespace hansa::sites {
namespace {

using compiler::ValueId;

data::Batching batching_of(const wire::Batching& message) {
  data::Batching batching{.batch_size = message.batch_size(),
                          .epochs = message.epochs(),
                          .augmentation = {message.crop(), message.flip()}};
  if (message.has_shuffle_key()) batching.shuffle_key = message.shuffle_key();
  if (message.has_steps()) batching.steps = message.steps();
  return batching;
}

Tensor with_replacement(const Tensor& rows, uint64_t key) {
  Random random(key);
  Tensor drawn(DType::kInt64, rows.shape());
  for (int64_t& row : drawn.mutable_values<int64_t>())
    row = rows.data<int64_t>()[random.below(rows.size())];
  return drawn;
}

}  // namespace

SiteCall::SiteCall(std::shared_ptr<const internal::LoadedProgram> program, const wire::Task& task,
                   std::string site, const std::filesystem::path& folder, bool has_own_input)
    : program_(std::move(program)),
      task_(task),
      site_(std::move(site)),
      states_(folder, task.run()),
      state_ids_(client_state_ids(program_->staged)),
      last_stage_(task.stage()) {
  const compiler::StagedProgram& staged = program_->staged;
  const auto earlier = std::span(staged.stages).first(task.stage());
  if (std::ranges::any_of(earlier, &compiler::Stage::has_clients))
    throw ValueError("the site has not run the stages before stage {}", task.stage() + 1);
  const auto fits = [](const wire::Input& input, const Type& type) {
    return input.has_batches() ? type.is_sequence() : input.has_client_state() && type.is_tensors();
  };
  if (!has_own_input && !std::ranges::equal(task.inputs(), staged.client_inputs, fits))
    throw ValueError("the task's inputs are not those of the program");
  if (!std::ranges::all_of(state_ids_, [&](ValueId id) { return staged.values[id].per_client; }))
    throw ValueError("the program's next client state is not all made at the client");
}

bool SiteCall::goes_on_with(const wire::Task& task) const {
  return task.attempt() == task_.attempt() && task.program() == task_.program() &&
         task.stage() > last_stage_;
}

void SiteCall::resample() { secret_ = fresh_key(); }

Value SiteCall::client_input(size_t index, data::Examples examples) {
  const Type& type = program_->staged.client_inputs[index];
  const wire::Input& input = task_.inputs(static_cast<int>(index));
  if (input.has_batches()) {
    data::Batching batching = batching_of(input.batches());
    // As `cohort_batches` does.
    if (batching.shuffle_key) batching.shuffle_key = derive_key(*batching.shuffle_key, site_);
    if (secret_) examples.rows = with_replacement(examples.rows, derive_key(*secret_, "rows"));
    const Type batch = examples.table->batch_type();
    return Value::sequence(data::make_batches(std::move(examples), batching), batch);
  }
  std::optional<std::vector<Tensor>> leaves = states_.go_on_from(task_.state());
  if (!leaves) {
    has_lost_state_ = task_.state() != 0;
    leaves.emplace();
    for (const Type& leaf : type.leaves())
      leaves->push_back(Tensor::zeros(leaf.dtype(), leaf.shape()));
  }
  if (leaves->size() != type.leaf_count())
    throw ValueError("the saved client state is not a {}", type);
  return unflatten(*leaves, type);
}

std::vector<Tensor> SiteCall::run(size_t stage_index, const Manifest& manifest,
                                  const std::vector<Tensor>& broadcast,
                                  const data::Examples& examples, ThreadPool& pool,
                                  const OwnInput& own_input) {
  const compiler::StagedProgram& staged = program_->staged;
  const compiler::Stage& stage = staged.stages[stage_index];
  last_stage_ = stage_index;
  const uint64_t key = derive_key(secret_.value_or(task_.random_key()), site_);
  std::vector<Type> types;
  std::vector<Value> inputs;
  for (size_t index = 0; index < staged.client_inputs.size(); ++index) {
    types.push_back(at_clients(staged.client_inputs[index]));
    inputs.push_back(Value::clients({site_}, [=, this](size_t /*position*/) {
      return own_input ? own_input(key) : client_input(index, examples);
    }));
  }
  const internal::Arguments arguments(Type::tuple(types), Value::tuple(inputs), 1);

  internal::RoutineRunner runner(*program_, stage.client);
  auto parameter = runner.parameters().begin();
  auto from_server = broadcast.begin();
  for (const ValueId id : stage.client.captured) {
    if (staged.values[id].per_client && !kept_.contains(id))
      throw ValueError("stage {} needs a value of a stage that was left out", stage_index + 1);
    *parameter++ = staged.values[id].per_client ? kept_.at(id) : *from_server++;
  }
  std::span<Tensor> results;
  pool.run(1, [&] { results = runner.run({key, &arguments}); });

  just_made_.clear();
  auto made = results.last(stage.kept.size()).begin();
  for (const ValueId id : stage.kept) just_made_[id] = *made++;
  std::vector<Tensor> parcels;
  for (const Parcel& parcel : manifest.parcels) {
    const Tensor& tensor = parcels.emplace_back(results[parcel.result]);
    if (tensor.dtype() != parcel.spec.dtype || !parcel.spec.shape.covers(tensor.shape()))
      throw ExecutionError("the program declares a {}, but gives a {}", parcel.spec, tensor.spec());
  }
  return parcels;
}

bool SiteCall::has_raised(ValueId flag) const {
  const auto made = just_made_.find(flag);
  return made != just_made_.end() && made->second.item<bool>();
}

void SiteCall::commit() {
  kept_.merge(just_made_);
  if (state_ids_.empty() ||
      !std::ranges::all_of(state_ids_, [&](ValueId id) { return kept_.contains(id); })) {
    return;
  }
  std::vector<Tensor> leaves;
  for (const ValueId id : std::exchange(state_ids_, {})) leaves.push_back(kept_.at(id));
  states_.save(task_.round(), task_.attempt(), leaves);
}

}  // namespace hansa::sites
