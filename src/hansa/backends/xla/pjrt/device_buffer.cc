#include "hansa/backends/xla/pjrt/device_buffer.h"

#include <mutex>
#include <numeric>

#include "hansa/backends/xla/pjrt/counters.h"

namespace hansa::xla {
namespace {

using pjrt::ElementType;

constexpr std::pair<DType, ElementType> kTypes[] = {
    {DType::kFloat32, ElementType::kF32},     {DType::kInt32, ElementType::kS32},
    {DType::kInt64, ElementType::kS64},       {DType::kBool, ElementType::kPred},
    {DType::kInt8, ElementType::kS8},         {DType::kInt16, ElementType::kS16},
    {DType::kUInt8, ElementType::kU8},        {DType::kUInt16, ElementType::kU16},
    {DType::kUInt32, ElementType::kU32},      {DType::kUInt64, ElementType::kU64},
    {DType::kFloat16, ElementType::kF16},     {DType::kBFloat16, ElementType::kBF16},
    {DType::kFloat64, ElementType::kF64},     {DType::kComplex64, ElementType::kC64},
    {DType::kComplex128, ElementType::kC128},
};

ElementType element_type(DType dtype) {
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == dtype) return theirs;
  }
  throw TypeError("only numbers and booleans can be on a device, not {}", dtype);
}

DType dtype_of(ElementType type) {
  for (const auto& [ours, theirs] : kTypes) {
    if (theirs == type) return ours;
  }
  return DType::kInvalid;
}

class DeviceBuffer : public BufferOwner {
 public:
  DeviceBuffer(OwnedBuffer buffer, TensorSpec spec, const Place& place)
      : buffer_(std::move(buffer)), spec_(std::move(spec)), place_(place) {}

  bool is_host() const override { return false; }

  const void* fetch() const override {
    if (const void* data = fetched_.load(std::memory_order_acquire)) return data;
    // Before the lock, which a thread of the parent may have held.
    place_.plugin->check_process();
    const std::lock_guard lock(mutex_);
    if (!copy_.is_valid()) copy_ = copy_to_host();
    fetched_.store(copy_.raw(), std::memory_order_release);
    return copy_.raw();
  }

  pjrt::Buffer* buffer_if(const Tensor& tensor, const Place& place) const {
    const bool is_whole = tensor.dtype() == spec_.dtype && tensor.shape() == spec_.shape;
    return is_whole && place.device == place_.device ? buffer_.get() : nullptr;
  }

 private:
  Tensor copy_to_host() const {
    Tensor copy(spec_.dtype, spec_.shape);
    if (copy.size() == 0) return copy;
    // A device may keep its elements in another order.
    std::vector<int64_t> order(copy.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    const pjrt::Sized<pjrt::Layout> layout(
        {.tiled = {offsetof(pjrt::Layout, type)}, .minor_to_major = {order.data(), order.size()}});
    const Plugin& plugin = *place_.plugin;
    plugin.await(
        plugin.call(pjrt::BufferToHost{buffer_.get(), &layout, copy.mutable_raw(), copy.bytes()})
            .done);
    counters::bytes_to_host += static_cast<int64_t>(copy.bytes());
    return copy;
  }

  OwnedBuffer buffer_;
  TensorSpec spec_;
  Place place_;
  mutable std::mutex mutex_;
  mutable Tensor copy_;
  mutable std::atomic<const void*> fetched_ = nullptr;
};

Tensor wrap(OwnedBuffer buffer, const TensorSpec& spec, const Place& place) {
  return Tensor::over(spec.dtype, spec.shape, nullptr,
                      std::make_shared<DeviceBuffer>(std::move(buffer), spec, place));
}

}  // namespace

pjrt::Buffer* buffer_of(const Tensor& tensor, const Place& place) {
  const auto* owner = dynamic_cast<const DeviceBuffer*>(tensor.owner());
  return owner == nullptr ? nullptr : owner->buffer_if(tensor, place);
}

Tensor copy_to_device(const Tensor& tensor, const Place& place) {
  const Plugin& plugin = *place.plugin;
  const std::span<const int64_t> dims = tensor.shape().dims();
  static constexpr std::max_align_t kNothing{};
  const pjrt::BufferFromHost made = plugin.call(pjrt::BufferFromHost{
      .client = place.client,
      .data = tensor.size() == 0 ? &kNothing : tensor.raw(),
      .type = element_type(tensor.dtype()),
      .dims = {dims.data(), dims.size()},
      .semantics = pjrt::kImmutableUntilTransferCompletes,
      .device = place.device,
  });
  OwnedBuffer buffer(made.buffer, {&plugin});
  plugin.await(made.done);
  // A failure to allocate may show only here.
  plugin.await(plugin.call(pjrt::BufferReady{buffer.get()}).ready);
  counters::bytes_to_device += static_cast<int64_t>(tensor.bytes());
  return wrap(std::move(buffer), tensor.spec(), place);
}

Tensor tensor_over(OwnedBuffer buffer, const TensorSpec& spec, const Place& place) {
  const auto [dims, rank] = place.plugin->call(pjrt::BufferDims{buffer.get()}).dims;
  const TensorSpec actual = {dtype_of(place.plugin->call(pjrt::BufferType{buffer.get()}).type),
                             Shape(std::span(dims, rank))};
  if (actual != spec) {
    throw ExecutionError("an XLA program was to give {}, but gave {}", spec, actual);
  }
  return wrap(std::move(buffer), spec, place);
}

}  // namespace hansa::xla
