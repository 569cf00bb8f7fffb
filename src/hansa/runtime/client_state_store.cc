#include "hansa/runtime/client_state_store.h"

#include <list>
#include <mutex>
#include <unordered_map>

#include "hansa/runtime/ranks.h"
#include "hansa/runtime/shared_work.h"
#include "hansa/runtime/spill_file.h"

namespace hansa {
namespace {

using internal::SpillFile;

// Zeros of this size are made again for each new client, not held.
constexpr size_t kLargeZeros = size_t{1} << 20;

bool is_large_zero(const Tensor& leaf) {
  if (leaf.bytes() < kLargeZeros) return false;
  const std::span bytes(static_cast<const char*>(leaf.raw()), leaf.bytes());
  return std::ranges::all_of(bytes, [](char byte) { return byte == 0; });
}

/// The room for one state: in `memory`, or else in a `file`.
struct Slot {
  char* memory = nullptr;
  SpillFile* file = nullptr;
  SpillFile::Record record;

  void read(Tensor& leaf, int64_t offset) const {
    if (file != nullptr)
      return file->read(leaf.mutable_raw(), leaf.bytes(), record.offset + offset);
    std::copy_n(memory + offset, leaf.bytes(), static_cast<char*>(leaf.mutable_raw()));
  }
  void write(const Tensor& leaf, int64_t offset) const {
    if (file != nullptr) return file->write(leaf.raw(), leaf.bytes(), record.offset + offset);
    std::copy_n(static_cast<const char*>(leaf.raw()), leaf.bytes(), memory + offset);
  }
};

}  // namespace

struct ClientStateStore::State {
  State(Value&& first, ClientStoreOptions settings)
      : type(type_of(first)), options(std::move(settings)) {
    if (options.memory_bytes < 0)
      throw ValueError("memory_bytes: expected at least 0, got {}", options.memory_bytes);
    for (const Type& leaf : type.leaves()) {
      if (!leaf.is_tensor() || !is_plain(leaf.dtype())) {
        throw TypeError("a client's state must be made of numeric and boolean tensors, got {}",
                        type);
      }
      specs.push_back(leaf.spec());
      bytes += leaf.shape().elements() * static_cast<int64_t>(size_of(leaf.dtype()));
    }
    for (const Tensor& leaf : flatten(first, type))
      initial.push_back(is_large_zero(leaf) ? Tensor() : leaf);
  }

  Slot take_slot() {
    const std::lock_guard lock(mutex);
    if (!free_in_memory.empty()) {
      const Slot slot = free_in_memory.back();
      free_in_memory.pop_back();
      return slot;
    }
    if ((std::ssize(blocks) + 1) * bytes <= options.memory_bytes)
      return {blocks.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get()};
    if (files.empty() || !files.back().is_own()) files.emplace_back(options.folder, bytes);
    return {nullptr, &files.back(), files.back().take()};
  }

  /// These two need the lock.
  void release(Slot slot) {
    if (slot.file != nullptr) return slot.file->release(slot.record);
    free_in_memory.push_back(slot);
  }
  void place(std::unordered_map<std::string, Slot>& slots, const std::string& id, Slot slot) {
    const auto [entry, is_new] = slots.try_emplace(id, slot);
    if (!is_new) release(std::exchange(entry->second, slot));
  }

  Value get(const std::string& id) {
    std::optional<std::vector<Tensor>> leaves = read(id);
    if (!leaves && directory) leaves = directory->fetch(id);
    return unflatten(leaves ? *leaves : initial_leaves(), type);
  }

  std::vector<Tensor> initial_leaves() const {
    std::vector<Tensor> leaves = initial;
    for (size_t index = 0; index < leaves.size(); ++index) {
      if (!leaves[index].is_valid())
        leaves[index] = Tensor::zeros(specs[index].dtype, specs[index].shape);
    }
    return leaves;
  }

  /// Nothing unless this process has it.
  std::optional<std::vector<Tensor>> read(const std::string& id) {
    std::unique_lock lock(mutex);
    const auto found = committed.find(id);
    if (found == committed.end()) return std::nullopt;
    const Slot slot = found->second;
    lock.unlock();
    std::vector<Tensor> leaves;
    leaves.reserve(specs.size());
    int64_t offset = 0;
    for (const TensorSpec& spec : specs) {
      slot.read(leaves.emplace_back(spec.dtype, spec.shape), offset);
      offset += static_cast<int64_t>(leaves.back().bytes());
    }
    return leaves;
  }

  std::vector<std::string> ids_in(const std::unordered_map<std::string, Slot>& slots) {
    const std::lock_guard lock(mutex);
    std::vector<std::string> ids;
    ids.reserve(slots.size());
    for (const auto& [id, slot] : slots) ids.push_back(id);
    return ids;
  }

  /// `lost` are the clients whose states other ranks now have.
  void commit(const std::vector<std::string>& lost) {
    const std::lock_guard lock(mutex);
    for (const auto& [id, slot] : staged) place(committed, id, slot);
    staged.clear();
    for (const std::string& id : lost) {
      if (const auto entry = committed.extract(id)) release(entry.mapped());
    }
  }

  void stage(const std::string& id, const Value& state) {
    const std::vector<Tensor> leaves = flatten(state, type);
    const Slot slot = take_slot();
    try {
      int64_t offset = 0;
      for (const Tensor& leaf : leaves) {
        slot.write(leaf, offset);
        offset += static_cast<int64_t>(leaf.bytes());
      }
    } catch (...) {
      const std::lock_guard lock(mutex);
      release(slot);
      throw;
    }
    const std::lock_guard lock(mutex);
    place(staged, id, slot);
  }

  const Type type;
  /// Invalid where it is a large zero.
  std::vector<Tensor> initial;
  const ClientStoreOptions options;
  std::vector<TensorSpec> specs;
  int64_t bytes = 0;

  /// It guards the books. States are copied without it.
  std::mutex mutex;
  std::unordered_map<std::string, Slot> committed;
  std::unordered_map<std::string, Slot> staged;
  std::vector<std::unique_ptr<char[]>> blocks;
  std::vector<Slot> free_in_memory;
  /// More than one only in a forked process, which reads its forebears' and writes the last.
  std::list<SpillFile> files;
  /// Set once the store is spread.
  std::unique_ptr<internal::StateDirectory> directory;
};

ClientStateStore::ClientStateStore(Value initial, const ClientStoreOptions& options)
    : state_(std::make_shared<State>(std::move(initial), options)) {}

ClientStateStore::~ClientStateStore() {
  if (state_->directory) state_->directory->retire();
}

void ClientStateStore::spread(const Ranks& ranks) {
  if (state_->directory) throw ValueError("the store is already spread over the ranks");
  discard();
  state_->directory = ranks.make_directory(
      [state = state_](const std::string& id) { return state->read(id).value(); });
  state_->directory->announce(state_->ids_in(state_->committed),
                              [&](const auto& lost) { state_->commit(lost); });
}

const Type& ClientStateStore::type() const { return state_->type; }

Value ClientStateStore::get(const std::string& id) const { return state_->get(id); }

Value ClientStateStore::cohort(std::vector<std::string> ids) const {
  auto load = [state = state_, ids](size_t position) { return state->get(ids[position]); };
  return Value::clients(std::move(ids), std::move(load));
}

void ClientStateStore::stage(const std::string& id, const Value& state) {
  state_->stage(id, state);
}

Sink ClientStateStore::sink() {
  return [state = state_](const std::string& id, const Value& value) { state->stage(id, value); };
}

void ClientStateStore::commit() {
  if (!state_->directory) return state_->commit({});
  state_->directory->announce(state_->ids_in(state_->staged),
                              [&](const auto& lost) { state_->commit(lost); });
}

void ClientStateStore::discard() {
  const std::lock_guard lock(state_->mutex);
  for (const auto& [id, slot] : state_->staged) state_->release(slot);
  state_->staged.clear();
}

std::vector<std::string> ClientStateStore::ids() const {
  std::vector<std::string> ids = state_->ids_in(state_->committed);
  if (state_->directory) state_->directory->add_ids(ids);
  std::ranges::sort(ids);
  return ids;
}

int64_t ClientStateStore::bytes_on_disk() const {
  const std::lock_guard lock(state_->mutex);
  int64_t bytes = 0;
  for (const SpillFile& file : state_->files) bytes += file.bytes();
  return bytes;
}

}  // namespace hansa
