#include "hansa/runtime/client_state_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <unordered_map>

#include "hansa/runtime/ranks.h"
#include "hansa/runtime/ranks/directory.h"

namespace hansa {
namespace {

/// A file that has no name, so that it goes when the process does, however that ends.
class SpillFile {
 public:
  explicit SpillFile(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    if (folder_.empty()) folder_ = std::filesystem::temp_directory_path(error);
    if (error) throw FileError("cannot find a temporary folder: {}; set TMPDIR", error.message());
    std::string name = folder_ / "hansa-client-states-XXXXXX";
    descriptor_ = mkostemp(name.data(), O_CLOEXEC);
    if (descriptor_ < 0) fail("make a file for", errno);
    unlink(name.c_str());
  }
  ~SpillFile() { close(descriptor_); }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  void write(const void* bytes, size_t count, int64_t offset) const {
    transfer(pwrite, static_cast<const char*>(bytes), count, offset, "write");
  }
  void read(void* bytes, size_t count, int64_t offset) const {
    transfer(pread, static_cast<char*>(bytes), count, offset, "read");
  }

 private:
  template <typename Call, typename Byte>
  void transfer(Call call, Byte* bytes, size_t count, int64_t offset, const char* action) const {
    while (count > 0) {
      const ssize_t done = call(descriptor_, bytes, count, offset);
      if (done < 0 && errno == EINTR) continue;
      if (done <= 0) fail(action, done == 0 ? EIO : errno);
      bytes += done;
      count -= done;
      offset += done;
    }
  }

  [[noreturn]] void fail(const char* action, int cause) const {
    throw FileError("{}: cannot {} the clients' states: {}; make room there, or use another folder",
                    folder_.string(), action, std::generic_category().message(cause));
  }

  std::filesystem::path folder_;
  int descriptor_;
};

/// The room for one state.
struct Slot {
  /// Null if it is in the file.
  char* memory = nullptr;
  int64_t offset = 0;
};

}  // namespace

struct ClientStateStore::State {
  State(Value first, ClientStoreOptions settings)
      : initial(std::move(first)), type(type_of(initial)), options(std::move(settings)) {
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
  }

  Slot take_slot() {
    const std::lock_guard lock(mutex);
    std::vector<Slot>& free = free_in_memory.empty() ? free_in_file : free_in_memory;
    if (!free.empty()) {
      const Slot slot = free.back();
      free.pop_back();
      return slot;
    }
    if ((std::ssize(blocks) + 1) * bytes <= options.memory_bytes)
      return {blocks.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get()};
    if (!file) file.emplace(options.folder);
    return {nullptr, std::exchange(file_bytes, file_bytes + bytes)};
  }

  /// These two need the lock.
  void release(Slot slot) {
    (slot.memory != nullptr ? free_in_memory : free_in_file).push_back(slot);
  }
  void place(std::unordered_map<std::string, Slot>& slots, const std::string& id, Slot slot) {
    const auto [entry, is_new] = slots.try_emplace(id, slot);
    if (!is_new) release(std::exchange(entry->second, slot));
  }

  Value get(const std::string& id) {
    std::optional<std::vector<Tensor>> leaves = read(id);
    if (!leaves && directory) leaves = directory->fetch(id);
    return leaves ? unflatten(*leaves, type) : initial;
  }

  /// Nothing unless this process has it.
  std::optional<std::vector<Tensor>> read(const std::string& id) {
    std::unique_lock lock(mutex);
    const auto found = committed.find(id);
    if (found == committed.end()) return std::nullopt;
    Slot slot = found->second;
    lock.unlock();
    std::vector<Tensor> leaves;
    leaves.reserve(specs.size());
    for (const TensorSpec& spec : specs) {
      Tensor& leaf = leaves.emplace_back(spec.dtype, spec.shape);
      if (slot.memory == nullptr) {
        file->read(leaf.mutable_raw(), leaf.bytes(), slot.offset);
      } else {
        std::copy_n(slot.memory + slot.offset, leaf.bytes(),
                    static_cast<char*>(leaf.mutable_raw()));
      }
      slot.offset += static_cast<int64_t>(leaf.bytes());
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

  void write(const std::vector<Tensor>& leaves, Slot slot) const {
    for (const Tensor& leaf : leaves) {
      if (slot.memory == nullptr) {
        file->write(leaf.raw(), leaf.bytes(), slot.offset);
      } else {
        std::copy_n(static_cast<const char*>(leaf.raw()), leaf.bytes(), slot.memory + slot.offset);
      }
      slot.offset += static_cast<int64_t>(leaf.bytes());
    }
  }

  void stage(const std::string& id, const Value& state) {
    const std::vector<Tensor> leaves = flatten(state, type);
    const Slot slot = take_slot();
    try {
      write(leaves, slot);
    } catch (...) {
      const std::lock_guard lock(mutex);
      release(slot);
      throw;
    }
    const std::lock_guard lock(mutex);
    place(staged, id, slot);
  }

  const Value initial;
  const Type type;
  const ClientStoreOptions options;
  std::vector<TensorSpec> specs;
  int64_t bytes = 0;

  /// It guards the books. States are copied without it.
  std::mutex mutex;
  std::unordered_map<std::string, Slot> committed;
  std::unordered_map<std::string, Slot> staged;
  std::vector<std::unique_ptr<char[]>> blocks;
  std::vector<Slot> free_in_memory;
  std::vector<Slot> free_in_file;
  std::optional<SpillFile> file;
  int64_t file_bytes = 0;
  /// Set once the store is spread.
  std::optional<internal::Directory> directory;
};

ClientStateStore::ClientStateStore(Value initial, const ClientStoreOptions& options)
    : state_(std::make_shared<State>(std::move(initial), options)) {}

ClientStateStore::~ClientStateStore() {
  if (state_->directory) state_->directory->retire();
}

void ClientStateStore::spread(const Ranks& ranks) {
  if (state_->directory) throw ValueError("the store is already spread over the ranks");
  discard();
  state_->directory.emplace(
      ranks.job(), [state = state_](const std::string& id) { return state->read(id).value(); });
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
  return state_->file_bytes;
}

}  // namespace hansa
