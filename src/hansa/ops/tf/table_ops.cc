// Lookup tables. Like variables, they last for one call.
#include <mutex>
#include <unordered_map>

#include "hansa/ops/rules.h"

namespace hansa::internal {
namespace {

/// From integers or strings to tensors of one shape. Threads may share one.
class Table : public Opaque {
 public:
  Table(DType key_dtype, TensorSpec value, bool is_mutable)
      : key_dtype_(key_dtype), value_(std::move(value)), is_mutable_(is_mutable) {}

  /// `fallback` is one value, or one for each key.
  Tensor find(const Tensor& keys, const Tensor& fallback) const {
    const std::lock_guard lock(mutex_);
    check_keys(keys);
    if (!is_mutable_ && !is_filled_) throw ExecutionError("the table has not been initialized");
    const bool per_key = fallback.shape() != value_.shape;
    check_values(fallback, per_key ? keys.shape() : Shape());
    Tensor found(value_.dtype, keys.shape().concat(value_.shape));
    for (size_t index = 0; index < keys.size(); ++index) {
      const auto entry = entries_.find(bytes_of(keys, index));
      const bool is_missing = entry == entries_.end();
      copy_elements(is_missing ? fallback : entry->second.value,
                    is_missing && per_key ? index * width() : 0, found, index * width(), width());
    }
    return found;
  }

  /// With `replace`, these become all of the table's entries.
  void insert(const Tensor& keys, const Tensor& values, bool replace) {
    const std::lock_guard lock(mutex_);
    check_keys(keys);
    check_values(values, keys.shape());
    if (!replace) check_mutable();
    if (replace && is_mutable_) entries_.clear();
    const Shape count = {keys.shape().elements()};
    const Tensor flat_keys = keys.reshaped(count);
    const Tensor flat_values = values.reshaped(count.concat(value_.shape));
    for (int64_t index = 0; index < count[0]; ++index) {
      Entry entry{flat_keys.row(index), flat_values.row(index)};
      const auto [place, is_new] = entries_.try_emplace(bytes_of(keys, index), entry);
      if (!is_mutable_ && (is_new ? is_filled_ : !identical(place->second.value, entry.value))) {
        throw ExecutionError(
            "a static table cannot change, but the key {} is given the new value {}", entry.key,
            entry.value);
      }
      place->second = std::move(entry);
    }
    is_filled_ = true;
  }

  void remove(const Tensor& keys) {
    const std::lock_guard lock(mutex_);
    check_keys(keys);
    check_mutable();
    for (size_t index = 0; index < keys.size(); ++index) entries_.erase(bytes_of(keys, index));
  }

  int64_t size() const {
    const std::lock_guard lock(mutex_);
    return std::ssize(entries_);
  }

  /// TensorFlow leaves the order open. This one does not depend on the hash function.
  std::pair<Tensor, Tensor> contents() const {
    const std::lock_guard lock(mutex_);
    const Shape count = {std::ssize(entries_)};
    std::pair result(Tensor(key_dtype_, count), Tensor(value_.dtype, count.concat(value_.shape)));
    size_t index = 0;
    for (const auto& [bytes, entry] :
         std::map<std::string_view, Entry>(entries_.begin(), entries_.end())) {
      copy_elements(entry.key, 0, result.first, index, 1);
      copy_elements(entry.value, 0, result.second, index++ * width(), width());
    }
    return result;
  }

 private:
  struct Entry {
    Tensor key;
    Tensor value;
  };

  static std::string bytes_of(const Tensor& keys, size_t index) {
    if (keys.dtype() == DType::kString) return keys.data<std::string>()[index];
    const size_t bytes = size_of(keys.dtype());
    return {static_cast<const char*>(keys.raw()) + index * bytes, bytes};
  }

  size_t width() const { return value_.shape.elements(); }

  void check_keys(const Tensor& keys) const {
    if (keys.dtype() != key_dtype_)
      throw ExecutionError("the table's keys are {}, got {}", key_dtype_, keys.dtype());
  }
  void check_values(const Tensor& values, const Shape& outer) const {
    const TensorSpec expected{value_.dtype, outer.concat(value_.shape)};
    if (values.spec() != expected)
      throw ExecutionError("the values must be {}, got {}", expected, values.spec());
  }
  void check_mutable() const {
    if (!is_mutable_) throw ExecutionError("a static table cannot change");
  }

  const DType key_dtype_;
  const TensorSpec value_;
  const bool is_mutable_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  bool is_filled_ = false;
};

Table& table_of(const KernelContext& c) {
  auto* table = dynamic_cast<Table*>(c.input(0).item<Handle>().get());
  if (table == nullptr) throw ExecutionError("its first input is not a table's handle");
  return *table;
}

/// A named table is made once in a call, and an anonymous one each time that its node runs.
Kernel table_kernel(const OpCall& call, bool is_mutable, bool is_anonymous) {
  const auto key_dtype = call.attr<DType>("key_dtype");
  const TensorSpec value{call.attr<DType>("value_dtype"), call.attrs.contains("value_shape")
                                                              ? call.attr<Shape>("value_shape")
                                                              : Shape()};
  if ((!is_integer(key_dtype) && key_dtype != DType::kString) || !is_supported(value.dtype) ||
      !value.shape.is_static()) {
    throw TypeError("a table cannot map {} to {}", key_dtype, value);
  }
  const std::function<Handle()> make = [=] {
    return std::make_shared<Table>(key_dtype, value, is_mutable);
  };
  std::string name;
  if (!is_anonymous) {
    const auto& shared = call.attr<std::string>("shared_name");
    name = fmt::format("table:{:?}:{}", call.attr<std::string>("container"),
                       shared.empty() ? call.node_name : shared);
  }
  return {[=](const KernelContext& c) {
    Tensor handle(DType::kResource, {});
    *handle.mutable_data<Handle>() =
        is_anonymous ? make() : c.resources()->find_or_create(name, make);
    c.output() = std::move(handle);
  }};
}

}  // namespace

void register_table_ops(OpRegistry& ops) {
  const auto add_table = [&](std::string_view name, bool is_mutable, Attrs defaults) {
    const bool is_anonymous = name.starts_with("Anonymous");
    if (!is_anonymous)
      defaults.insert({{"container", ""}, {"shared_name", ""}, {"use_node_name_sharing", false}});
    ops.add(fmt::format("{}() -> (table_handle: resource)", name),
            {.defaults = std::move(defaults),
             .kind = OpKind::kProduce,
             .stateful = true,
             .infer = infer_scalar,
             .prepare = [=](const OpCall& call) {
               return table_kernel(call, is_mutable, is_anonymous);
             }});
  };
  add_table("HashTableV2", false, {});
  add_table("AnonymousHashTable", false, {});
  add_table("MutableHashTableV2", true, {});
  add_table("AnonymousMutableHashTable", true, {});
  add_table("MutableHashTableOfTensorsV2", true, {{"value_shape", Shape()}});
  add_table("AnonymousMutableHashTableOfTensors", true, {{"value_shape", Shape()}});

  const auto add = [&](std::string_view signature, void (*run)(const KernelContext&),
                       void (*infer)(const OpCall&) = nullptr) {
    ops.add(signature, {.kind = OpKind::kProduce,
                        .stateful = true,
                        .infer = infer,
                        .prepare = [run](const OpCall&) { return Kernel{run}; }});
  };
  const auto fill = [](const KernelContext& c) {
    table_of(c).insert(c.input(1), c.input(2), true);
  };
  add("InitializeTableV2(table_handle: resource, keys: Tkey, values: Tval) -> ()", fill);
  add("LookupTableImportV2(table_handle: resource, keys: Tin, values: Tout) -> ()", fill);
  add("LookupTableInsertV2(table_handle: resource, keys: Tin, values: Tout) -> ()",
      [](const KernelContext& c) { table_of(c).insert(c.input(1), c.input(2), false); });
  add("LookupTableRemoveV2(table_handle: resource, keys: Tin) -> ()",
      [](const KernelContext& c) { table_of(c).remove(c.input(1)); });
  add("LookupTableFindV2(table_handle: resource, keys: Tin, default_value: Tout) -> (values: Tout)",
      [](const KernelContext& c) { c.output() = table_of(c).find(c.input(1), c.input(2)); });
  add(
      "LookupTableSizeV2(table_handle: resource) -> (size: int64)",
      [](const KernelContext& c) { c.output() = Tensor::scalar(table_of(c).size()); },
      infer_scalar);
  add("LookupTableExportV2(table_handle: resource) -> (keys: Tkeys, values: Tvalues)",
      [](const KernelContext& c) { std::tie(c.output(0), c.output(1)) = table_of(c).contents(); });
}

}  // namespace hansa::internal
